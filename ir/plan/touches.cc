#include "ir/plan/touches.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <ranges>
#include <utility>
#include <variant>

#include "ir/plan/written_pieces.h"

namespace apcc::plan {
namespace {

// In the arena, for slot 0.
Footprint BytesOf(const RankProgram& program, const Touch& touch) {
  const Buffer& buffer = program.buffers[touch.buffer];
  const int64_t width = ByteWidth(buffer.type);
  return Footprint::Range(buffer.offset + touch.footprint.begin() * width,
                          buffer.offset + touch.footprint.end() * width);
}

// The writes that no later one has reached into.
class IntactWrites {
 public:
  void Add(const Touch& write, const Footprint& bytes) {
    writes_.erase(FirstPast(bytes.begin()), writes_.lower_bound(bytes.end()));
    writes_.emplace(bytes.begin(), Entry{bytes.end(), write});
  }

  bool OneHolds(const Touch& read, const Footprint& bytes) const {
    const auto found = FirstPast(bytes.begin());
    if (found == writes_.end()) return false;
    const auto& [end, write] = found->second;
    return write.buffer == read.buffer && found->first <= bytes.begin() && bytes.end() <= end &&
           (write.footprint.IsRange() || write.footprint == read.footprint);
  }

 private:
  using Entry = std::pair<int64_t, Touch>;
  using Writes = std::map<int64_t, Entry>;

  // The first that ends after `byte`.
  Writes::const_iterator FirstPast(int64_t byte) const {
    const auto next = writes_.upper_bound(byte);
    return next != writes_.begin() && std::prev(next)->second.first > byte ? std::prev(next) : next;
  }

  // By their first byte, with their end.
  Writes writes_;
};

std::vector<Touch> WithoutDeadWrites(const RankProgram& program, const std::vector<Touch>& all) {
  std::vector<Touch> kept;
  WrittenPieces overwritten;
  for (const Touch& touch : std::views::reverse(all)) {
    const Footprint bytes = BytesOf(program, touch);
    if (!touch.writes) {
      overwritten.Drop(bytes.begin(), bytes.end());
    } else if (overwritten.Cover(bytes)) {
      continue;
    } else if (touch.footprint.IsRange()) {
      overwritten.Add(bytes);
    }
    kept.push_back(touch);
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace

std::vector<Touch> TouchesOf(const RankProgram& program, const Instruction& instruction) {
  std::vector<Touch> touches;
  const auto* load = std::get_if<Load>(&instruction.operation);
  if (load != nullptr && !load->on_this_rank) return touches;
  const auto* collective = std::get_if<Collective>(&instruction.operation);
  const bool only_receives = collective != nullptr && collective->kind == proto::BROADCAST &&
                             collective->group.front() != program.rank;
  touches.reserve(instruction.inputs.size() + instruction.outputs.size());
  for (size_t i = 0; i < instruction.inputs.size() && !only_receives; ++i) {
    if (const std::optional<Footprint> footprint = InputFootprint(instruction, i)) {
      touches.push_back({instruction.inputs[i].buffer, *footprint, /*writes=*/false});
    }
  }
  for (size_t i = 0; i < instruction.outputs.size(); ++i) {
    if (const std::optional<Footprint> footprint = OutputFootprint(instruction, i)) {
      touches.push_back({instruction.outputs[i].buffer, *footprint, /*writes=*/true});
    }
  }
  return touches;
}

std::vector<Touch> TouchesOf(const RankProgram& program, const Passage& passage) {
  std::vector<Touch> touches;
  IntactWrites intact;
  for (const Instruction& instruction : passage.instructions) {
    for (Touch& touch : TouchesOf(program, instruction)) {
      const Footprint bytes = BytesOf(program, touch);
      if (touch.writes) intact.Add(touch, bytes);
      if (touch.writes || !intact.OneHolds(touch, bytes)) touches.push_back(std::move(touch));
    }
  }
  return WithoutDeadWrites(program, touches);
}

}  // namespace apcc::plan
