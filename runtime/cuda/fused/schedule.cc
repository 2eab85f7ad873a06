#include "runtime/cuda/fused/schedule.h"

#include <algorithm>
#include <bit>
#include <vector>

#include "runtime/cuda/fused/dataflow.h"
#include "runtime/cuda/fused/space.h"
#include "support/rounding.h"

namespace apcc::cuda::fused {
namespace {

constexpr int64_t kWarp = 32;
constexpr int64_t kBlockThreads = 256;
// A block of this size may still have 128 registers a thread.
constexpr int64_t kMostLanes = 512;
constexpr int64_t kLongestVector = 8;
constexpr int64_t kMostItems = 8;
// What a thread should have in flight, and what a row's lanes should read in one piece.
constexpr int64_t kLoadBytes = 64;
constexpr int64_t kLineBytes = 128;
// A thread's registers for values that outlast a sweep: what leaves room for many threads, and
// what leaves room for the arithmetic.
constexpr int64_t kEasyKeptBytes = 160;
constexpr int64_t kMostKeptBytes = 352;
constexpr int64_t kMostKeptColumns = 32;
// Shorter rows are not worth the code for their ends.
constexpr int64_t kShortestRaggedRow = 2048;
// A few rows of this length take longer on a block each than in several kernels.
constexpr int64_t kSharedRow = int64_t{1} << 17;
// A block that leaves a part for a finishing kernel takes at least this many turns of its loop.
constexpr int64_t kLeastTurns = 4;
// And at most this many, since a running sum in f32 loses more as it grows.
constexpr int64_t kMostTurns = 64;

// A row has a part of a warp that shuffles can address, or whole warps.
int64_t RoundLanes(int64_t lanes) {
  return lanes <= kWarp ? std::bit_ceil<uint64_t>(lanes) : RoundUp(lanes, kWarp);
}

class Chooser {
 public:
  Chooser(const Problem& problem, const Limits& limits)
      : problem_(problem),
        limits_(limits),
        rows_(problem.Count(problem.rows())),
        columns_(problem.Count(problem.columns())) {
    for (const Operand& input : problem.inputs) {
      if (MovesAlongEach(input, problem.all())) loaded_bytes_ += ByteWidth(input.type);
      NoteStream(input);
    }
    for (const Store& store : problem.stores) {
      if (IsColumnTotal(store)) total_bytes_ += std::max<int64_t>(ByteWidth(store.to.type), 4);
      if (!store.per_row && !store.accumulate) NoteStream(store.to);
    }
  }

  std::optional<Schedule> Choose(bool whole_rows) && {
    if (whole_rows) {
      if (!ChooseForWholeRows()) return std::nullopt;
    } else if (total_bytes_ > 0) {
      ChooseColumns();
    } else if (problem_.ReducesRows()) {
      ChooseReduce(/*may_split=*/!problem_.finishes);
    } else {
      ChooseMap();
    }
    schedule_.wide_index = LargestIndex() >= limits_.wide_index;
    return schedule_;
  }

 private:
  void NoteStream(const Operand& operand) {
    if (problem_.row_rank > 0 && MovesAlongEach(operand, problem_.all()) &&
        operand.strides.back() == 1) {
      streams_.push_back(&operand);
      widest_ = std::max(widest_, ByteWidth(operand.type));
    }
  }

  // The longest that serves every stream.
  void ChooseVector(bool may_be_ragged) {
    const auto serves = [&] {
      return std::ranges::all_of(streams_, [&](const Operand* stream) {
        return AccessOf(problem_, schedule_, *stream) == Access::kVector;
      });
    };
    schedule_.vector = streams_.empty() ? 1 : std::min(kVectorBytes / widest_, kLongestVector);
    for (; schedule_.vector > 1; schedule_.vector /= 2) {
      if (serves()) return;
      if (!may_be_ragged || columns_ < kShortestRaggedRow) continue;
      schedule_.ragged = *streams_[0];
      if (serves()) return;
      schedule_.ragged.reset();
    }
  }

  int64_t vectors() const { return DivideUp(columns_, schedule_.vector); }
  int64_t tiles() const { return DivideUp(columns_, schedule_.tile()); }
  int64_t row_groups() const { return DivideUp(rows_, schedule_.block_rows); }
  int64_t LanesPerLine() const { return std::min(kLineBytes / widest_ / schedule_.vector, kWarp); }

  int64_t ItemsInFlight() const {
    const int64_t bytes = std::max(loaded_bytes_, widest_) * schedule_.vector;
    return std::bit_floor<uint64_t>(std::clamp<int64_t>(kLoadBytes / bytes, 1, kMostItems));
  }

  // Enough lanes to cover a row with `items` each, up to `most`.
  void SpreadRow(int64_t items, int64_t most) {
    const int64_t least = std::min(vectors(), LanesPerLine());
    schedule_.lanes = RoundLanes(std::clamp(DivideUp(vectors(), items), least, most));
    schedule_.items = std::min(items, DivideUp(vectors(), schedule_.lanes));
    FillBlock();
  }

  // With as many rows as fit, in whole warps.
  void FillBlock() {
    const int64_t per_warp = DivideUp(kWarp, schedule_.lanes);
    schedule_.block_rows =
        std::clamp<int64_t>(kBlockThreads / schedule_.lanes, 1, RoundUp(rows_, per_warp));
    schedule_.row_blocks = row_groups();
  }

  void ChooseMap() {
    ChooseVector(/*may_be_ragged=*/true);
    schedule_.lanes = std::min(RoundUp(vectors(), kWarp), kBlockThreads);
    schedule_.items = ItemsInFlight();
    // A small problem is done soonest by many threads.
    while (schedule_.items > 1 && rows_ * tiles() < 4 * limits_.multiprocessors) {
      schedule_.items /= 2;
    }
    schedule_.row_blocks = rows_;
    schedule_.column_blocks = tiles();
  }

  void ChooseReduce(bool may_split) {
    schedule_.kind = Schedule::Kind::kReduce;
    ChooseVector(/*may_be_ragged=*/true);
    SpreadRow(ItemsInFlight(), kBlockThreads);
    if (!may_split) return;
    // Many more than run at once, so that the last ones to start matter little.
    const int64_t wanted = std::max(16 * limits_.multiprocessors / schedule_.row_blocks,
                                    DivideUp(tiles(), kMostTurns));
    schedule_.column_blocks = std::max<int64_t>(std::min(wanted, tiles() / kLeastTurns), 1);
  }

  void ChooseColumns() {
    schedule_.kind = Schedule::Kind::kColumns;
    ChooseVector(/*may_be_ragged=*/false);
    // Tall blocks leave few parts.
    const int64_t tallest = std::bit_floor<uint64_t>(std::max<int64_t>(rows_ / kLeastTurns, 1));
    const int64_t least = std::min(LanesPerLine() * (problem_.finishes ? 1 : 2), kWarp);
    const int64_t lanes = std::max(kBlockThreads / tallest, least);
    schedule_.lanes = std::clamp<int64_t>(std::bit_ceil<uint64_t>(vectors()), 4, lanes);
    FillBlock();
    const bool light = ItemsInFlight() >= 4 && total_bytes_ * schedule_.vector <= 32;
    if (light && !problem_.finishes && vectors() % (2 * schedule_.lanes) == 0) schedule_.items = 2;
    schedule_.column_blocks = tiles();
    StrideOverRows(total_bytes_ * schedule_.vector <= 32 ? 4 : 2);
  }

  // Few waves of blocks, mostly one, since each block leaves a part of the columns' totals.
  void StrideOverRows(int resident_blocks) {
    const int64_t wave =
        std::max<int64_t>(resident_blocks * limits_.multiprocessors / schedule_.column_blocks, 1);
    const int64_t wanted = wave * DivideUp(row_groups(), wave * kMostTurns);
    const int64_t most = problem_.finishes ? 1 : row_groups() / kLeastTurns;
    schedule_.row_blocks = std::max<int64_t>(std::min(wanted, most), 1);
    schedule_.resident_blocks = resident_blocks;
  }

  bool ChooseForWholeRows() {
    if (columns_ >= kSharedRow && rows_ < limits_.multiprocessors) return false;
    const Dataflow flow = Dataflow::For(problem_, /*keeps=*/true);
    if (total_bytes_ == 0 && std::ranges::count_if(flow.phases, &Dataflow::Phase::Sweeps) == 1) {
      ChooseReduce(/*may_split=*/false);
      return true;
    }
    if (ChooseRows(flow.kept_bytes + total_bytes_)) return true;
    // The totals of so many columns do not fit a block.
    if (total_bytes_ > 0) return false;
    schedule_.kind = Schedule::Kind::kLongRows;
    ChooseVector(/*may_be_ragged=*/true);
    SpreadRow(ItemsInFlight(), kMostLanes);
    return true;
  }

  // `bytes` of registers are needed for each column.
  bool ChooseRows(int64_t bytes) {
    schedule_.kind = Schedule::Kind::kRows;
    ChooseVector(/*may_be_ragged=*/false);
    const auto items_within = [&](int64_t budget) {
      const int64_t columns = budget / std::max({bytes, loaded_bytes_, int64_t{1}});
      return std::min(std::min(columns, kMostKeptColumns) / schedule_.vector, 2 * kMostItems);
    };
    const int64_t needed = DivideUp(vectors(), kMostLanes);
    if (needed > std::max<int64_t>(items_within(kMostKeptBytes), 1)) return false;
    const int64_t easy = items_within(total_bytes_ > 0 ? kEasyKeptBytes : 2 * kEasyKeptBytes);
    SpreadRow(std::max(needed, easy), kMostLanes);
    if (total_bytes_ > 0) {
      // A multiprocessor has registers for 768 threads of 80. Random numbers take more.
      const bool crowded =
          needed > easy || std::ranges::count(problem_.nodes, proto::RANDOM, &Node::function) > 0;
      StrideOverRows(std::clamp((crowded ? 512 : 768) / schedule_.threads(), 1, 4));
    }
    return true;
  }

  int64_t LargestIndex() const {
    int64_t largest = std::max(rows_ + schedule_.row_blocks * schedule_.block_rows,
                               columns_ + schedule_.column_blocks * schedule_.tile());
    // Scratch memory for the parts of totals is not laid out yet.
    if (total_bytes_ > 0) largest = std::max(largest, columns_ * schedule_.row_blocks);
    largest = std::max(largest, rows_ * schedule_.column_blocks);
    for (const Operand* operand : OperandsOf(problem_)) {
      int64_t last = 0;
      for (size_t d = 0; d < problem_.shape.size(); ++d) {
        last += (problem_.shape[d] - 1) * operand->strides[d];
      }
      largest = std::max(largest, last);
    }
    return largest;
  }

  const Problem& problem_;
  const Limits& limits_;
  int64_t rows_;
  int64_t columns_;
  // The operands that carry the traffic: they repeat nothing, and are dense along a row.
  std::vector<const Operand*> streams_;
  int64_t widest_ = 1;
  // At each point.
  int64_t loaded_bytes_ = 0;
  // For each column.
  int64_t total_bytes_ = 0;
  Schedule schedule_;
};

}  // namespace

std::optional<Schedule> ChooseSchedule(const Problem& problem, bool whole_rows,
                                       const Limits& limits) {
  return Chooser(problem, limits).Choose(whole_rows);
}

Access AccessOf(const Problem& problem, const Schedule& schedule, const Operand& operand) {
  const std::vector<Axis> axes = AxesOf(problem, operand, problem.columns());
  const int64_t vector = schedule.vector;
  if (vector == 1) return Access::kScattered;
  if (!MovesAlongAny(operand, problem.columns())) return Access::kRepeated;
  if (schedule.ragged ? axes.size() > 1 : axes[0].size % vector != 0) return Access::kScattered;
  if (axes[0].stride == 0) return Access::kRepeated;

  // In elements.
  const int64_t alignment = std::min(vector, kVectorBytes / ByteWidth(operand.type));
  bool aligned = axes[0].stride == 1 && operand.alignment >= alignment * ByteWidth(operand.type);
  for (size_t i = 1; i < axes.size(); ++i) aligned = aligned && axes[i].stride % alignment == 0;
  for (int d = 0; d < problem.rows().end; ++d) {
    const int64_t skew = schedule.ragged ? schedule.ragged->strides[d] : 0;
    aligned = aligned && (operand.strides[d] - skew) % alignment == 0;
  }
  return aligned ? Access::kVector : Access::kScattered;
}

bool IsColumnTotal(const Store& store) { return store.accumulate && !store.per_row; }

}  // namespace apcc::cuda::fused
