// The bytes that are live at each moment of a step, by kind.
//
//   const HeldValues held = HeldValues::Of(plan, program);
//   const LiveBytes live(program, held.values);
//   const int64_t activations = live.At(live.Peak())[MemoryKind::kActivations];
#ifndef APCC_COMPILER_ESTIMATE_LIVE_BYTES_H_
#define APCC_COMPILER_ESTIMATE_LIVE_BYTES_H_

#include <array>
#include <cstdint>
#include <vector>

#include "absl/types/span.h"
#include "compiler/estimate/held_values.h"

namespace apcc {

class MemoryBytes {
 public:
  int64_t& operator[](MemoryKind kind) { return bytes_[static_cast<size_t>(kind)]; }
  int64_t operator[](MemoryKind kind) const { return bytes_[static_cast<size_t>(kind)]; }
  MemoryBytes& operator+=(const MemoryBytes& other);
  int64_t Total() const;

 private:
  std::array<int64_t, kMemoryKinds.size()> bytes_{};
};

// Its size is in proportion to the calls and the sections, not to their product.
class LiveBytes {
 public:
  LiveBytes(const plan::RankProgram& program, absl::Span<const HeldValue> values);

  // While the instruction runs: its operands and its results are both live.
  MemoryBytes At(Moment moment) const;
  // The first moment with the most bytes, in one call or in the step.
  Moment PeakOf(int call) const;
  Moment Peak() const { return peak_; }
  // How many of `value` are live: one for each micro-batch in flight.
  int64_t CopiesAt(const HeldValue& value, Moment moment) const;

 private:
  struct Section {
    // What each instruction finds live, beyond what the call began with. The last entry is what
    // the call leaves.
    std::vector<MemoryBytes> growth;
    int peak = 0;
    // Ascending.
    std::vector<int> calls;
  };

  const Section& SectionOf(int call) const { return sections_[section_of_call_[call]]; }
  // The first moment of a value, and the one after its last, as they are counted.
  Moment Begin(const HeldValue& value) const;
  Moment End(const HeldValue& value) const;
  void Change(const HeldValue& value, Moment moment, int64_t bytes);

  std::vector<Section> sections_;
  std::vector<int> section_of_call_;
  // By call, and one more.
  std::vector<MemoryBytes> bases_;
  Moment peak_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_LIVE_BYTES_H_
