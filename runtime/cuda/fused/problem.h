// A plan::Fused in a form that can be rewritten: its operands may lie in scratch memory, and a
// store may have another type than its node.
#ifndef APCC_RUNTIME_CUDA_FUSED_PROBLEM_H_
#define APCC_RUNTIME_CUDA_FUSED_PROBLEM_H_

#include <compare>
#include <cstdint>
#include <optional>
#include <vector>

#include "absl/types/span.h"
#include "ir/plan/rank_program.h"

namespace apcc::cuda::fused {

// Where an operand starts. An input that is overwritten has its output's place.
struct Place {
  enum class Kind : uint8_t { kInput, kOutput, kScratch };
  Kind kind = Kind::kInput;
  // The number of the instruction's view, or bytes into the scratch memory.
  int64_t index = 0;
  auto operator<=>(const Place&) const = default;
};

struct Operand {
  Place place;
  ElementType type = proto::F32;
  // Of the place, in bytes.
  int alignment = 1;
  Shape strides;
};

struct Node : plan::Expression::Node {
  // Whether the instruction uses the value more than once.
  bool shared = false;
};

struct Store {
  int node = 0;
  Operand to;
  std::optional<proto::Reduction> accumulate;
  bool per_row = false;
  // Where several blocks each store a part of a total, the elements from one's to the next one's.
  int64_t part_stride = 0;
};

// A range of the space's dimensions.
struct Dimensions {
  int begin = 0;
  int end = 0;
};

struct Problem {
  Shape shape;
  int row_rank = 0;
  std::vector<Node> nodes;
  std::vector<Operand> inputs;
  std::vector<Store> stores;
  // It combines the parts that the blocks of an earlier kernel have left.
  bool finishes = false;

  static Problem For(const plan::Instruction& instruction, absl::Span<const int> input_alignments,
                     absl::Span<const int> output_alignments);

  Dimensions all() const { return {0, static_cast<int>(shape.size())}; }
  // Those that tell rows apart, and those within a row.
  Dimensions rows() const { return {0, all().end - row_rank}; }
  Dimensions columns() const { return {rows().end, all().end}; }
  int64_t Count(Dimensions dimensions) const;
  bool ReducesRows() const;

  // These two return the new node.
  int Add(const plan::Expression::Node& node);
  int AddInput(const Operand& operand);
  // The node's users read the operand instead.
  void ReplaceByInput(int node, const Operand& operand);
  // Drops the nodes and inputs that no store needs, which renumbers the rest.
  void Prune();
};

bool IsReduction(const Node& node);

}  // namespace apcc::cuda::fused

#endif  // APCC_RUNTIME_CUDA_FUSED_PROBLEM_H_
