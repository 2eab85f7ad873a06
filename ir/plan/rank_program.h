// One rank's view of a plan: concrete shapes, strides, groups and peers. This is what the runtime
// executes and what the verifier, the estimator and `apcc show` read. proto/plan.proto states what
// each operation means.
#ifndef APCC_IR_PLAN_RANK_PROGRAM_H_
#define APCC_IR_PLAN_RANK_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/layout/region.h"
#include "ir/layout/sharding.h"
#include "ir/layout/transfer.h"
#include "ir/layout/window.h"
#include "ir/plan/shared_list.h"

namespace apcc::plan {

struct Buffer {
  std::string name;
  ElementType type = proto::F32;
  int64_t offset = 0;
  int64_t bytes = 0;
  int slots = 1;
  // In Plan.tensors.
  std::optional<int> tensor;

  // Where a call with this slot finds the buffer in the arena.
  int64_t OffsetFor(int slot) const { return offset + slot % slots * bytes; }
};

// Counted in elements, from the start of the buffer.
struct View {
  int buffer = 0;
  ElementType type = proto::F32;
  int64_t offset = 0;
  Shape shape;
  Shape strides;
  bool operator==(const View&) const = default;
};

struct Expression {
  struct Node {
    enum class Kind : uint8_t { kInput, kConstant, kFunction, kRowReduction };
    Kind kind = Kind::kInput;
    ElementType type = proto::F32;
    std::vector<int> arguments;
    int input = 0;
    // A float type has `float_constant`, any other `int_constant`.
    double float_constant = 0;
    int64_t int_constant = 0;
    proto::ScalarFunction function = proto::SCALAR_FUNCTION_UNSPECIFIED;
    proto::Reduction reduction = proto::REDUCTION_UNSPECIFIED;
  };
  struct Store {
    int node = 0;
    std::optional<proto::Reduction> accumulate;
    bool per_row = false;
  };

  std::vector<Node> nodes;
  std::vector<Store> stores;
};

struct Wait {
  int event = 0;
  int lag = 0;
};

struct Load {
  int tensor = 0;
  // False on a rank that receives its copy by broadcast.
  bool on_this_rank = true;
};

struct Fused {
  std::shared_ptr<const Expression> expression;
  int row_rank = 0;
};

struct MatMul {
  bool relu = false;
};

struct TableRows {
  // The rows of the whole table, and those of them that this rank holds, in its order.
  int64_t total = 0;
  std::vector<Run> held;
};
struct Gather {
  TableRows rows;
};
struct ScatterAdd {
  TableRows rows;
};

struct ScatterMax {
  TableRows rows;
};

struct RoutedMatMul {
  TableRows rows;
};

struct RoutedOuter {
  TableRows rows;
};

struct TopK {
  bool smallest = false;
};

struct Custom {
  std::string name;
  std::string equation;
  double flops = 0;
};

struct Window {
  proto::WindowKind kind = proto::CONVOLVE;
  // Between this rank's stretches of the image and of the windows, so a pad may be negative. An
  // input's view may be longer than its axis says, and the rest is never read.
  std::vector<WindowAxis> axes;
  // The rank's chunk touches more than its stretch holds, which the verifier refuses.
  bool lacks_halo = false;
};

struct Attention {
  double scale = 1;
  int biases = 0;
  int masks = 0;
  std::vector<proto::ScalarFunction> comparisons;
  double hidden = 0;
  bool hidden_replaces = false;
  bool zero_if_all_hidden = false;
  double dropout = 0;
  std::vector<int> gradients;
  bool causal = false;
  int64_t window = 0;
};

struct Scan {
  bool reverse = false;
  bool exclusive = false;
};

struct Iota {
  std::vector<Run> values;
  bool from_microbatch = false;
};

// Copies the `blocks` of a dense shard to or from a buffer that holds them one after another.
struct Reblock {
  enum class Kind : uint8_t { kSlice, kSplit, kConcat };
  Kind kind = Kind::kSlice;
  Shape shard_shape;
  SharedList<Region> blocks;
};

using MessageList = SharedList<Message>;

struct Collective {
  // What one tensor puts on the wire. Offsets count from the start of its input or output view.
  //   ALL_GATHER      `receives` has the block of each rank of the group, in the group's order.
  //   REDUCE_SCATTER  `sends` has the block for each rank of the group, in the group's order.
  //   an exchange     both; see ExchangeSends in ir/layout/transfer.h.
  struct Move {
    // In Plan.shardings.
    int from = 0;
    int to = 0;
    int shift = 0;
    MessageList sends;
    MessageList receives;
  };

  proto::CollectiveKind kind = proto::ALL_REDUCE;
  int channel = 0;
  proto::Reduction reduction = proto::SUM;
  // In Plan.meshes; for SEND_RECV, the sending mesh.
  int mesh = 0;
  Axes axes;
  // The ranks that take part, this one included. Empty for an exchange.
  std::vector<int64_t> group;
  std::vector<Move> moves;
};

using Operation =
    std::variant<Wait, Load, Fused, MatMul, Gather, ScatterAdd, ScatterMax, RoutedMatMul,
                 RoutedOuter, TopK, Window, Attention, Scan, Iota, Reblock, Collective, Custom>;

struct Instruction {
  Operation operation;
  int stream = 0;
  std::vector<View> inputs;
  std::vector<View> outputs;
  std::optional<int> signal;
  // The model's own name for the op that this came from, and its module.
  std::string name;
  std::string module;
  // It repeats work of the forward pass, in a later section.
  bool recomputed = false;
};

struct Section {
  // "forward", "backward", "update"...
  std::string name;
  std::vector<Instruction> instructions;
  int mesh = 0;
};

struct Call {
  int section = 0;
  int microbatch = 0;
  int slot = 0;
};

struct RankProgram {
  int64_t rank = 0;
  int stage = 0;
  int streams = 1;
  // Events are numbered below this.
  int events = 0;
  int64_t arena_bytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Instruction> startup;
  std::vector<Section> sections;
  std::vector<Call> schedule;
};

}  // namespace apcc::plan

#endif  // APCC_IR_PLAN_RANK_PROGRAM_H_
