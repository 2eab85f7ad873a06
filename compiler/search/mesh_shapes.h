// The meshes that a search may choose from, before anything is split over them.
#ifndef APCC_COMPILER_SEARCH_MESH_SHAPES_H_
#define APCC_COMPILER_SEARCH_MESH_SHAPES_H_

#include <compare>
#include <cstdint>
#include <string>
#include <vector>

#include "proto/job.pb.h"

namespace apcc::search {

struct AxisLayout;

struct MeshAxis {
  // The user's, or empty.
  std::string name;
  int64_t size = 1;
  bool holds_stages = false;
  // Null where there is nothing to split: along stages, or over one rank.
  const AxisLayout* layout = nullptr;

  bool Splits() const { return !holds_stages && size > 1; }
  auto operator<=>(const MeshAxis&) const = default;
};

// Outermost first, so the order says which links an axis gets.
using MeshLayout = std::vector<MeshAxis>;

int64_t WorkersOf(const MeshLayout& mesh);

// Whether the job says anything about a pipeline.
bool WantsStages(const proto::Job& job);

// The axes that the job's annotations and settings mention, in order.
std::vector<std::string> NamedAxes(const proto::Job& job);

// The job's own mesh, with any axis that is free to hold stages. Without one, all orders and sizes
// of the axes that it names, a pipeline's, and up to two that split tensors. Of several meshes, the
// first stands for all.
std::vector<MeshLayout> MeshShapes(const proto::Job& job, int64_t devices, int64_t most_stages);

// Ascending.
std::vector<int64_t> Divisors(int64_t number);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_MESH_SHAPES_H_
