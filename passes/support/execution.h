// The attributes by which the last passes say how a program executes, and the buffers that follow.
#ifndef APCC_PASSES_SUPPORT_EXECUTION_H_
#define APCC_PASSES_SUPPORT_EXECUTION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/dialect/ops.h"
#include "llvm/ADT/DenseMap.h"

namespace apcc {

inline constexpr llvm::StringLiteral kBackgroundAttr = "apcc.background";
inline constexpr llvm::StringLiteral kStreamAttr = "apcc.stream";
inline constexpr llvm::StringLiteral kSignalAttr = "apcc.signal";
inline constexpr llvm::StringLiteral kInPlaceAttr = "apcc.in_place";
inline constexpr llvm::StringLiteral kOffsetsAttr = "apcc.offsets";
// For each result, the copies of its buffer.
inline constexpr llvm::StringLiteral kSlotsAttr = "apcc.slots";

inline constexpr int kComputeStream = 0;
inline constexpr int kTransferStream = 1;
// The first of several, which buckets take in turn.
inline constexpr int kBackgroundStream = 2;
inline constexpr int kMostBackgroundStreams = 8;
inline constexpr int kStreamCount = kBackgroundStream + kMostBackgroundStreams + 1;

int StreamOf(Operation* op);
void SetStream(Operation* op, int stream);
std::optional<int> SignalOf(Operation* op);

// Which buffer holds each value. A view shares its operand's, and so does a result made in place.
class Storage {
 public:
  struct Buffer {
    // The first value that it holds.
    Value origin;
    int64_t bytes = 0;
    // Inputs, outputs, state and constants keep their memory to themselves.
    bool lasting = false;
    // Each copy has `bytes`.
    int slots = 1;
  };
  struct Accesses {
    SmallVector<int, 4> reads;
    SmallVector<int, 4> writes;
  };

  explicit Storage(ProgramOp program);

  const std::vector<Buffer>& buffers() const { return buffers_; }
  // None for a splat that needs no memory.
  std::optional<int> Find(Value value) const;
  int BufferOf(Value value) const { return indices_.at(value); }
  // What a step's instructions for `op` touch. Empty for an op that has none.
  Accesses AccessesOf(Operation* op) const;

 private:
  std::vector<Buffer> buffers_;
  llvm::DenseMap<Value, int> indices_;
};

// How far each stream is known to have come. An op counts from 1, by its place in the program.
class StreamClocks {
 public:
  using Clock = std::array<int, kStreamCount>;

  // What has finished before the next op of `stream` starts.
  const Clock& Known(int stream) const { return known_[stream]; }
  void Run(int stream, int place) {
    known_[stream][stream] = place;
    after_[place] = known_[stream];
  }
  // `stream` waits for the op at `place`.
  void Wait(int stream, int place) {
    const Clock& other = after_.at(place);
    for (int s = 0; s < kStreamCount; ++s)
      known_[stream][s] = std::max(known_[stream][s], other[s]);
  }

 private:
  std::array<Clock, kStreamCount> known_{};
  llvm::DenseMap<int, Clock> after_;
};

}  // namespace apcc

#endif  // APCC_PASSES_SUPPORT_EXECUTION_H_
