// How the groups along a mesh's axes lie on the cluster's nodes.
#ifndef APCC_COMPILER_SEARCH_AXIS_LINKS_H_
#define APCC_COMPILER_SEARCH_AXIS_LINKS_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "compiler/search/mesh_shapes.h"
#include "ir/cluster/cluster.h"

namespace apcc::search {

// A set of a mesh's axes, a bit for each.
using AxisSet = uint64_t;

// Remembers its answers, since many meshes ask the same.
class AxisLinks {
 public:
  AxisLinks(Cluster cluster, int64_t devices) : cluster_(std::move(cluster)), devices_(devices) {}

  // Of the group that spans most nodes, among those that begin in the first nodes.
  GroupSpread SpreadOf(const MeshLayout& mesh, AxisSet axes);

 private:
  Cluster cluster_;
  int64_t devices_;
  // By the size and the stride of each axis.
  std::map<std::vector<std::pair<int64_t, int64_t>>, GroupSpread> spreads_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_AXIS_LINKS_H_
