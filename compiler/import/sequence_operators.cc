// Split, and sequences of tensors. A sequence exists only at compile time, as a list of values.
#include <algorithm>

#include "compiler/import/node_lowering.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// The most parts that a split may give. Each is an op.
constexpr int kMaxParts = 1 << 16;

absl::StatusOr<std::vector<Value>> Cut(Builder& b, Value x, int64_t axis, ArrayRef<int64_t> sizes) {
  const int64_t total = ShapeOf(x)[axis];
  if (sizes.size() > kMaxParts) {
    return Invalid("it gives more than the limit of ", kMaxParts, " parts");
  }
  std::vector<Value> parts;
  int64_t start = 0;
  for (int64_t size : sizes) {
    if (size < 0 || size > total - start) break;
    parts.push_back(b.Slice(x, axis, start, size));
    start += size;
  }
  if (parts.size() != sizes.size() || start != total) {
    return Invalid("parts of ", ListText(sizes), " do not make up an axis of ", total);
  }
  return parts;
}

// `count` sizes of `chunk`, or of what is left of `total`.
Dims Chunks(int64_t total, int64_t chunk, int64_t count) {
  Dims sizes;
  for (int64_t i = 0; i < count; ++i) {
    sizes.push_back(std::min(chunk, total));
    total -= sizes.back();
  }
  return sizes;
}

Lowered Split(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  ABSL_ASSIGN_OR_RETURN(const std::optional<Dims> given, node.IntsOrAttribute(1, "split"));
  const int64_t count = std::ssize(node.outputs);
  const int64_t total = ShapeOf(node.input(0))[axis];
  const Dims sizes = given ? *given : Chunks(total, DivideUp(total, count), count);
  if (node.attributes.Int("num_outputs", count) != count || std::ssize(sizes) != count) {
    return Invalid("the number of parts is not the number of outputs, ", count);
  }
  ABSL_ASSIGN_OR_RETURN(node.outputs, Cut(node.b, node.input(0), axis, sizes));
  return node.outputs.front();
}

Lowered SplitToSequence(NodeLowering& node) {
  ABSL_ASSIGN_OR_RETURN(const int64_t axis, node.AxisAttribute(0));
  ABSL_ASSIGN_OR_RETURN(Dims sizes, node.KnownInts(1, "split"));
  if (!node.input(1) || RankOf(node.input(1)) == 0) {
    const int64_t total = ShapeOf(node.input(0))[axis];
    const int64_t chunk = sizes.empty() ? 1 : sizes.front();
    if (chunk <= 0) return Invalid("'split' must be positive, not ", chunk);
    const int64_t count = DivideUp(total, chunk);
    sizes = Chunks(total, chunk, std::min<int64_t>(count, kMaxParts + 1));
  }
  ABSL_ASSIGN_OR_RETURN(std::vector<Value> parts, Cut(node.b, node.input(0), axis, sizes));
  if (!node.attributes.Flag("keepdims", true) && !node.input(1)) {
    for (Value& part : parts) part = DropAxis(node.b, part, axis);
  }
  node.sequence = std::move(parts);
  return Value();
}

// The input `position`, or else `absent`, counted from the start. It may be at most `last`.
absl::StatusOr<int64_t> Position(const NodeLowering& node, size_t index, int64_t absent,
                                 int64_t last) {
  int64_t position = absent;
  if (node.input(index)) {
    ABSL_ASSIGN_OR_RETURN(position, node.KnownInt(index, "position"));
  }
  const int64_t count = std::ssize(*node.sequence);
  if (position < -count || position > last) {
    return Invalid("there is no position ", position, " in a sequence of ", count);
  }
  return position < 0 ? position + count : position;
}

Lowered SequenceAt(NodeLowering& node) {
  const std::vector<Value>& parts = *node.sequence;
  ABSL_ASSIGN_OR_RETURN(const int64_t position, Position(node, 1, 0, std::ssize(parts) - 1));
  return parts[position];
}

Lowered SequenceConstruct(NodeLowering& node) {
  node.sequence = node.inputs;
  return Value();
}

Lowered SequenceEmpty(NodeLowering& node) {
  node.attributes.Ignore("dtype");
  node.sequence.emplace();
  return Value();
}

Lowered SequenceInsert(NodeLowering& node) {
  std::vector<Value>& parts = *node.sequence;
  const int64_t count = std::ssize(parts);
  ABSL_ASSIGN_OR_RETURN(const int64_t position, Position(node, 2, count, count));
  parts.insert(parts.begin() + position, node.input(1));
  return Value();
}

Lowered SequenceErase(NodeLowering& node) {
  std::vector<Value>& parts = *node.sequence;
  ABSL_ASSIGN_OR_RETURN(const int64_t position, Position(node, 1, -1, std::ssize(parts) - 1));
  parts.erase(parts.begin() + position);
  return Value();
}

Lowered SequenceLength(NodeLowering& node) {
  return node.b.Constant({.type = proto::I64, .ints = {std::ssize(*node.sequence)}});
}

Lowered ConcatFromSequence(NodeLowering& node) {
  std::vector<Value>& parts = *node.sequence;
  if (parts.empty()) return Invalid("the sequence is empty");
  if (!node.attributes.Has("axis")) return Invalid("the attribute 'axis' is missing");
  const bool stacks = node.attributes.Flag("new_axis", false);
  const int64_t rank = RankOf(parts.front());
  ABSL_ASSIGN_OR_RETURN(const int64_t axis,
                        ResolveAxis(node.attributes.Int("axis", 0), stacks ? rank + 1 : rank));
  if (stacks) {
    for (Value& part : parts) {
      if (RankOf(part) != rank) return Invalid("the tensors must have one shape");
      Dims shape(ShapeOf(part));
      shape.insert(shape.begin() + axis, 1);
      part = node.b.Reshape(part, shape);
    }
  }
  return CheckedConcat(node.b, parts, axis);
}

constexpr std::string_view kKnownPosition = "`position` must be known";
constexpr std::string_view kKnownSplit = "`split` must be known";

constexpr Operator kOperators[] = {
    {"ConcatFromSequence", "S", ConcatFromSequence},
    {"SequenceAt", "SI", SequenceAt, 1, kKnownPosition},
    {"SequenceConstruct", "T*", SequenceConstruct},
    {"SequenceEmpty", "", SequenceEmpty},
    {"SequenceErase", "S|I", SequenceErase, 1, kKnownPosition},
    {"SequenceInsert", "SA|I", SequenceInsert, 1, kKnownPosition},
    {"SequenceLength", "S", SequenceLength},
    {"Split", "A|I", Split, kMaxParts, kKnownSplit},
    {"SplitToSequence", "A|I", SplitToSequence, 1, kKnownSplit},
};

}  // namespace

ArrayRef<Operator> SequenceOperators() { return kOperators; }

}  // namespace apcc
