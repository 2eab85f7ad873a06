// How a plan lays out the model's values, and from that, what its ranks divide among them.
#ifndef APCC_COMPILER_PROFILE_VALUE_LAYOUTS_H_
#define APCC_COMPILER_PROFILE_VALUE_LAYOUTS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/profile/model_facts.h"
#include "ir/plan/plan.h"

namespace apcc::profile {

// A value that the compiler has merged into others is laid out as its node's largest operand.
// Values are known by their index in ModelFacts::values. The arguments must outlive this.
class ValueLayouts {
 public:
  ValueLayouts(const ModelFacts& facts, const plan::Plan& plan);

  // In the job's precision: for the whole batch, and for one rank's part of one micro-batch.
  int64_t WholeBytes(int value) const;
  int64_t LocalBytes(int value, int64_t rank) const;
  const Mesh& MeshOf(int value) const;
  // Of a value or a parameter, without ZeRO. Null if the plan has none of its own.
  const Sharding* Find(std::string_view name) const;

 private:
  struct Layout {
    const Sharding* sharding = nullptr;
    // Of the value that it was made for, in the model.
    int64_t elements = 0;
    ElementType type = proto::F32;
  };

  Layout LayoutOf(const ValueFacts& value, const Layout& inherited) const;

  const ModelFacts& facts_;
  const plan::Plan& plan_;
  absl::flat_hash_map<std::string_view, const proto::ValueLayout*> named_;
  std::vector<Layout> layouts_;
};

struct ParallelSizes {
  int64_t world = 1;
  // The ranks that share one part of the data.
  int64_t model = 1;
  // The product of the axes that split the batch or the sequence. Of several meshes, the largest.
  int64_t data = 1;
  std::vector<std::string> data_axes;
};

ParallelSizes FindParallelSizes(const ModelFacts& facts, const ValueLayouts& layouts,
                                const plan::Plan& plan);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_VALUE_LAYOUTS_H_
