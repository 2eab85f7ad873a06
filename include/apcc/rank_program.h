// One rank's part of a plan, for a framework that has an executor of its own. Shapes, offsets,
// groups and peers are that rank's. share/apcc/proto/plan.proto states what each operation
// computes, and scalar.proto each name of a function or a kind, which is in lower case here.
//
// Allocate `arena_bytes`, aligned to 256. Run `startup` once. For a step, write the inputs and run
// each call of `schedule`. Streams may run side by side, ordered only by waits. It is also right,
// and free of deadlock, to run all instructions one at a time in that order and skip the waits.
#ifndef APCC_RANK_PROGRAM_H_
#define APCC_RANK_PROGRAM_H_

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "apcc/tensor.h"

namespace apcc::api {

// A range of the arena. Buffers that are never in use together may overlap.
struct Buffer {
  std::string name;
  DLDataType type = kF32;
  int64_t offset = 0;
  int64_t bytes = 0;
  // How many copies follow each other.
  int slots = 1;
  // In Plan::tensors(). The buffer then starts with the rank's shard, dense and row-major.
  std::optional<int> tensor;

  // Where a call with this slot finds the buffer in the arena.
  int64_t OffsetFor(int slot) const { return offset + slot % slots * bytes; }
};

// Counted in elements, from the start of the buffer.
struct View {
  int buffer = 0;
  DLDataType type = kF32;
  int64_t offset = 0;
  Shape shape;
  Shape strides;
};

// Consecutive indices.
struct Range {
  int64_t start = 0;
  int64_t length = 0;
};

namespace op {

// Holds up its stream until `event` has fired in the last call whose slot is `lag` less.
struct Wait {
  int event = 0;
  int lag = 0;
};

// Fills its output with the rank's shard from Plan::StartingShards.
struct Load {
  int tensor = 0;
  // False on a rank that receives its copy by a broadcast.
  bool on_this_rank = true;
};

// Evaluates `nodes` at every point of the shape that all its views share.
struct Fused {
  struct Node {
    // "input", "constant", a function such as "add", or "row_sum" or "row_max".
    std::string kind;
    DLDataType type = kF32;
    // Earlier nodes.
    std::vector<int> arguments;
    int input = 0;
    // A float type has `float_constant`, any other `int_constant`.
    double float_constant = 0;
    int64_t int_constant = 0;
  };
  struct Store {
    int node = 0;
    // "sum" or "max" of all points that the view maps to an element, or else "".
    std::string accumulate;
    bool per_row = false;
  };

  std::vector<Node> nodes;
  // One for each output.
  std::vector<Store> stores;
  // How many trailing dimensions make a row.
  int row_rank = 0;
};

// [batch..., m, k] times [batch..., k, n], plus a third input if there is one.
struct MatMul {
  bool relu = false;
};

struct Lookup {
  // "gather", "scatter_add", "scatter_max", "routed_matmul" or "routed_outer".
  std::string kind;
  // The rows of the whole table, and those of them that this rank holds, in its order.
  int64_t rows = 0;
  std::vector<Range> held;
};

struct TopK {
  bool smallest = false;
};

// A convolution, a pool or a gradient of one.
struct Window {
  // Tap t of window w is the image's index w * stride - pad + t * dilation, so a pad may be
  // negative.
  struct Axis {
    int64_t image = 0;
    int64_t windows = 0;
    int64_t size = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad = 0;
  };

  std::string kind;
  std::vector<Axis> axes;
};

struct Attention {
  double scale = 1;
  int biases = 0;
  int masks = 0;
  std::vector<std::string> comparisons;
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

// Writes `values`, one after the other.
struct Iota {
  std::vector<Range> values;
  // Adds the number of the call's micro-batch.
  bool from_microbatch = false;
};

// Copies between a dense shard and a buffer that holds some of its elements in another order.
struct Reblock {
  // "slice" and "split" read the shard, and "concat" writes it.
  std::string kind;
  Shape shard_shape;
  // For each block, and each dimension of the shard, the indices that it has. Blocks follow each
  // other, and each is row-major.
  std::vector<std::vector<std::vector<Range>>> blocks;
};

// Move i takes inputs[i] to outputs[i].
struct Collective {
  // Elements from the start of the move's input or output.
  struct Message {
    int64_t peer = 0;
    int64_t offset = 0;
    int64_t count = 0;
  };
  // An all_gather has `receives`, and a reduce_scatter `sends`, for each rank of the group in turn.
  // send_recv, all_to_all and permute have both, and what a rank keeps is a message to itself.
  struct Move {
    std::vector<Message> sends;
    std::vector<Message> receives;
  };

  // Those above, "all_reduce", or "broadcast" from the group's first rank.
  std::string kind;
  // The k-th call on a channel meets the peers' k-th call on it.
  int channel = 0;
  // "sum" or "max".
  std::string reduction;
  // The ranks that take part, this one included. Empty where only messages name peers.
  std::vector<int64_t> group;
  std::vector<Move> moves;
};

// The kernel of the caller's CustomOp. All views are dense.
struct Custom {
  std::string name;
};

}  // namespace op

using Operation =
    std::variant<op::Wait, op::Load, op::Fused, op::MatMul, op::Lookup, op::TopK, op::Window,
                 op::Attention, op::Scan, op::Iota, op::Reblock, op::Collective, op::Custom>;

struct Instruction {
  Operation operation;
  // The id of the node that it computes, differentiates or moves the result of. If several were
  // fused, the last one's. A parameter's update goes by the parameter's name.
  std::string id;
  std::string module;
  // Stream 0 computes.
  int stream = 0;
  // All the memory that it reads, and all that it writes.
  std::vector<View> inputs;
  std::vector<View> outputs;
  // An event that fires when it has finished.
  std::optional<int> signal;
};

struct Section {
  // "forward", "backward", "update"...
  std::string name;
  std::vector<Instruction> instructions;
};

struct Call {
  int section = 0;
  int microbatch = 0;
  int slot = 0;
};

struct RankProgram {
  int64_t rank = 0;
  int streams = 1;
  // Events are numbered below this.
  int events = 0;
  int64_t arena_bytes = 0;
  std::vector<Buffer> buffers;
  std::vector<Instruction> startup;
  std::vector<Section> sections;
  std::vector<Call> schedule;
};

}  // namespace apcc::api

#endif  // APCC_RANK_PROGRAM_H_
