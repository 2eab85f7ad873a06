// A forward pass as the search sees it: factor rules, and what training will make of each op.
#ifndef APCC_COMPILER_SEARCH_MODEL_H_
#define APCC_COMPILER_SEARCH_MODEL_H_

#include <array>
#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "passes/completion/graph.h"

namespace apcc::search {

// A piece of a dimension: a factor of `size`, which with the factors inside it makes `top`. In
// 3*12*64 the heads are {dim, 768, 12}.
struct Place {
  int dim = -1;
  int64_t top = 0;
  int64_t size = 0;

  // Stands for no split at all.
  bool IsWhole() const { return dim < 0; }
  bool SameAs(const Place& other) const { return dim == other.dim && top == other.top; }
  auto operator<=>(const Place&) const = default;
};

// Indexed by RECOMPUTE_NONE, RECOMPUTE_SELECTIVE and RECOMPUTE_FULL.
inline constexpr int kRecomputeModes = 3;
template <typename T>
using ByMode = std::array<T, kRecomputeModes>;

struct Op {
  enum class Kind : uint8_t {
    kInput,
    kParameter,
    kBuffer,
    // Passes on a named value, so that the search can annotate it.
    kHandle,
    kView,
    // Bound by the bytes that it touches.
    kStreaming,
    kLookup,
    kMatMul,
    kAttention,
    kOtherProduct,
  };

  Kind kind = Kind::kView;
  bool has_gradient = false;
  // Made from parameters and from no input, and so once a step.
  bool is_weight = false;
  // Of a parameter: the bytes of an element as ops read it.
  int used_width = 0;
  // Of a parameter: whether it serves both as a table and as a matrix.
  bool is_tied = false;
  bool is_causal = false;
  // Of a streaming op, after fusion: what it reads and writes, and whether a kernel ends with it.
  double moved_bytes = 0;
  bool ends_kernel = false;
  // Whether the result stays until the backward pass, whether it is made again there, and whether
  // it then stays until its segment is done.
  ByMode<bool> kept{};
  ByMode<bool> redone{};
  ByMode<bool> held{};
  // Of an input that has the batch.
  Place batch;

  // How many ops of the model it stands for, and a name for each, if it can be annotated.
  double count = 1;
  std::vector<std::string> names;
  // The first op that stands for the same op of a repeated layer. The two decide together.
  int twin = 0;

  bool IsSource() const { return kind <= Kind::kBuffer; }
  bool IsProduct() const { return kind >= Kind::kMatMul; }
};

// What lies between two places at which a pipeline can be cut.
struct Stretch {
  double flops = 0;
  double streamed_bytes = 0;
  double parameters = 0;
  // That reach it from earlier stretches.
  double arriving_bytes = 0;
};

struct Model {
  completion::Graph graph;
  // By node.
  std::vector<Op> ops;
  // Before repeated layers were folded.
  int64_t unfolded_ops = 0;
  std::vector<Stretch> stretches;
  ByMode<int64_t> segments{};
  // The module paths of the repeated blocks, if each holds parameters by name.
  std::vector<std::string> blocks;
  // Every module, and every value, that a pattern can match.
  std::vector<std::string> modules;
  std::vector<std::string> names;
  int64_t batch = 1;
  bool takes_microbatches = false;

  double Elements(int node) const { return static_cast<double>(ElementCount(graph[node].shape)); }
  double Bytes(int node) const {
    return Elements(node) * static_cast<double>(ByteWidth(graph[node].type));
  }
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_MODEL_H_
