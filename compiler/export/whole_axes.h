// Restates shardings that use parts of an axis, which neither DTensor nor JAX can. Each part
// becomes an axis: tp=4 is then tp_0=2,tp_1=2.
#ifndef APCC_COMPILER_EXPORT_WHOLE_AXES_H_
#define APCC_COMPILER_EXPORT_WHOLE_AXES_H_

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "ir/layout/sharding.h"

namespace apcc::exporting {

struct Restated {
  Sharding sharding;
  // Whether every rank still holds the same elements.
  bool is_exact = true;
};

class WholeAxes {
 public:
  // Makes room for the sharding's parts, unless they cross those of an earlier one. All calls come
  // before the others.
  void Admit(const Sharding& sharding);

  // The same ranks in the same order, with at least one axis.
  Mesh Refine(const Mesh& mesh) const;
  // On the refined mesh. A part that found no room no longer splits the tensor.
  Restated Restate(const Sharding& sharding) const;

 private:
  // The strides at which an axis is cut, with 1 and its size.
  std::set<int64_t> CutsOf(const Mesh::Axis& axis) const;

  // By an axis's name and size, so that all stages of a pipeline have the same axes.
  std::map<std::pair<std::string, int64_t>, std::set<int64_t>> cuts_;
};

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_WHOLE_AXES_H_
