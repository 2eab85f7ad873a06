#include "compiler/estimate/live_bytes.h"

#include <algorithm>
#include <numeric>

namespace apcc {

MemoryBytes& MemoryBytes::operator+=(const MemoryBytes& other) {
  for (const MemoryKind kind : kMemoryKinds) (*this)[kind] += other[kind];
  return *this;
}

int64_t MemoryBytes::Total() const { return std::reduce(bytes_.begin(), bytes_.end()); }

LiveBytes::LiveBytes(const plan::RankProgram& program, absl::Span<const HeldValue> values)
    : sections_(program.sections.size()), bases_(program.schedule.size() + 1) {
  for (size_t s = 0; s < sections_.size(); ++s) {
    sections_[s].growth.resize(program.sections[s].instructions.size() + 1);
  }
  for (const plan::Call& call : program.schedule) {
    sections_[call.section].calls.push_back(static_cast<int>(section_of_call_.size()));
    section_of_call_.push_back(call.section);
  }
  for (const HeldValue& value : values) {
    Change(value, Begin(value), value.bytes);
    if (!section_of_call_.empty()) Change(value, End(value), -value.bytes);
  }

  for (Section& section : sections_) {
    std::vector<MemoryBytes>& growth = section.growth;
    for (size_t i = 1; i < growth.size(); ++i) growth[i] += growth[i - 1];
    section.peak = static_cast<int>(
        std::ranges::max_element(growth.begin(), growth.end() - 1, {}, &MemoryBytes::Total) -
        growth.begin());
  }
  int64_t most = -1;
  for (int call = 0; call < std::ssize(section_of_call_); ++call) {
    bases_[call + 1] += bases_[call];
    bases_[call + 1] += SectionOf(call).growth.back();
    const int64_t bytes = At(PeakOf(call)).Total();
    if (bytes <= most || SectionOf(call).growth.size() == 1) continue;
    most = bytes;
    peak_ = PeakOf(call);
  }
}

MemoryBytes LiveBytes::At(Moment moment) const {
  MemoryBytes bytes = bases_[moment.call];
  if (!section_of_call_.empty()) bytes += SectionOf(moment.call).growth[moment.instruction];
  return bytes;
}

Moment LiveBytes::PeakOf(int call) const { return {call, SectionOf(call).peak}; }

int64_t LiveBytes::CopiesAt(const HeldValue& value, Moment moment) const {
  if (section_of_call_.empty()) return 1;
  auto times_passed = [&](Moment mark) -> int64_t {
    if (!value.repeats) return mark <= moment ? 1 : 0;
    const std::vector<int>& calls = SectionOf(mark.call).calls;
    const int until = moment.call + (mark.instruction <= moment.instruction ? 1 : 0);
    return std::ranges::lower_bound(calls, until) - calls.begin();
  };
  return times_passed(Begin(value)) - times_passed(End(value));
}

// All calls of a section have one `growth`, so what happens in only one of them is moved to its
// edge.
Moment LiveBytes::Begin(const HeldValue& value) const {
  const bool is_exact = value.repeats || value.first.instruction == 0 ||
                        SectionOf(value.first.call).calls.size() == 1;
  return is_exact ? value.first : Moment{value.first.call, 0};
}

Moment LiveBytes::End(const HeldValue& value) const {
  if (!value.made_in) return {static_cast<int>(section_of_call_.size()), 0};
  const bool is_exact = value.repeats || SectionOf(value.last.call).calls.size() == 1;
  return is_exact ? Moment{value.last.call, value.last.instruction + 1}
                  : Moment{value.last.call + 1, 0};
}

void LiveBytes::Change(const HeldValue& value, Moment moment, int64_t bytes) {
  MemoryBytes& entry = !value.repeats && moment.instruction == 0
                           ? bases_[moment.call]
                           : sections_[section_of_call_[moment.call]].growth[moment.instruction];
  entry[value.kind] += bytes;
}

}  // namespace apcc
