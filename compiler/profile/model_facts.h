// What each node of a model computes, on one device and for the whole batch.
//
// The program is not simplified first, so the counts are those of the model as it is written, and
// no layout, fusion or recomputation changes them.
#ifndef APCC_COMPILER_PROFILE_MODEL_FACTS_H_
#define APCC_COMPILER_PROFILE_MODEL_FACTS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/profile/module_tree.h"
#include "ir/layout/element_type.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc::profile {

// A tensor or a sequence that depends on inputs or state, and is more than a view of state.
struct ValueFacts {
  std::string name;
  ElementType type = proto::F32;
  // 0 for a sequence.
  int64_t elements = 0;
  bool is_input = false;
  bool is_output = false;
  bool has_gradient = false;
};

struct NodeFacts {
  // As in proto/program.proto.
  std::string name;
  std::string op;
  std::string module;
  std::string module_class;
  int call = 0;

  // In ModelFacts::values, and ModelFacts::parameters.
  std::vector<int> reads;
  std::vector<int> gives;
  std::vector<int> parameters;

  Work forward;
  Work backward;
  // It only shows its operands in another shape.
  bool is_view = false;
  // It leads to no output, but to a buffer's next value, such as a running mean.
  bool only_updates = false;
};

struct ParameterFacts {
  // Its own, then its aliases.
  std::vector<std::string> names;
  int64_t elements = 0;
  bool trained = false;
  // The sum of the gradients of its uses.
  Work backward;
};

struct ModelFacts {
  std::vector<ValueFacts> values;
  // Those that give such a value, on the way to an output or to a buffer's next value.
  std::vector<NodeFacts> nodes;
  // Without buffers.
  std::vector<ParameterFacts> parameters;
};

// There is a backward pass if the job has an optimizer.
absl::StatusOr<ModelFacts> FindModelFacts(const proto::Program& program, const proto::Job& job);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_MODEL_FACTS_H_
