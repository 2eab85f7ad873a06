#include "compiler/export/torch_tables.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/export/layout_tables.h"

namespace apcc::exporting {
namespace {

// DTensor cuts by each axis in the mesh's order. An axis's split factor is the number of pieces of
// the dimension that lie outside it when its turn comes, and it cuts each of them.
int64_t SplitFactor(const DimLayout& dim, int axis) {
  int64_t pieces = 1;
  for (const Factor& factor : dim.factors()) {
    for (const AxisRef& ref : factor.axes) {
      if (ref.axis == axis) return pieces;
      if (ref.axis > axis) pieces *= ref.size;
    }
    pieces *= factor.size / GroupSize(factor.axes);
  }
  return pieces;
}

// DTensor's uneven chunks are ceil(n / k) too, but of single elements, and in the mesh's order.
bool HasDTensorsChunks(const DimLayout& dim) {
  const Factor& last = dim.factors().back();
  return std::all_of(dim.factors().begin(), dim.factors().end() - 1,
                     [](const Factor& factor) { return factor.IsEven(); }) &&
         (last.IsEven() || std::ranges::is_sorted(last.axes));
}

Json Placements(const Sharding& layout, bool strided) {
  Json placements(layout.mesh.axes().size(), Json::array({"Replicate"}));
  for (int d = 0; d < std::ssize(layout.dims); ++d) {
    for (const AxisRef& ref : layout.dims[d].axes()) {
      const int64_t pieces = strided ? SplitFactor(layout.dims[d], ref.axis) : 1;
      placements[ref.axis] =
          pieces == 1 ? Json::array({"Shard", d}) : Json::array({"_StridedShard", d, pieces});
    }
  }
  return placements;
}

Json Describe(std::string_view name, const Restated& layout, Omissions& omissions) {
  const Json plain = Placements(layout.sharding, /*strided=*/false);
  Json fields = {{"placements", plain}};
  if (!layout.is_exact || !std::ranges::all_of(layout.sharding.dims, HasDTensorsChunks)) {
    fields["exact"] = nullptr;
    omissions.Add(
        "DTensor cannot express the plan's uneven shards or parts of an axis here, so ranks may "
        "hold other elements of these tensors",
        name);
  } else if (Json exact = Placements(layout.sharding, /*strided=*/true); exact != plain) {
    fields["exact"] = std::move(exact);
    omissions.Add(
        "DTensor's operators cannot compute with _StridedShard, so these tensors are cut into "
        "contiguous chunks; exact=True gives the plan's shards",
        name);
  }
  return fields;
}

// A process group sorts its ranks, and DTensor then gathers shards in that order.
bool AscendsAlongEachAxis(const Mesh& mesh) {
  if (!mesh.strides()) return std::ranges::is_sorted(mesh.ranks());
  return std::ranges::all_of(*mesh.strides(), [](int64_t stride) { return stride > 0; });
}

// The name that torch.distributed.pipelining's get_schedule_class takes.
std::string ScheduleClass(const std::string& schedule, bool has_virtual_stages,
                          Omissions& omissions) {
  if (schedule == "zero-bubble") {
    omissions.Add("PyTorch's zero-bubble schedule orders its work otherwise than the plan's does");
    return "InterleavedZeroBubble";
  }
  if (schedule == "gpipe" && !has_virtual_stages) return "GPipe";
  std::string nearest = has_virtual_stages ? "Interleaved1F1B" : "1F1B";
  if (schedule == "gpipe" || schedule == "table") {
    omissions.Add(absl::StrCat("PyTorch lacks the plan's schedule, so ", nearest, " stands in"));
  }
  return nearest;
}

}  // namespace

Json TorchTables(const plan::Plan& plan, Omissions& omissions) {
  auto describe = [&](std::string_view name, const Restated& layout) {
    return Describe(name, layout, omissions);
  };
  Json tables = LayoutTables(plan, describe, omissions);
  for (const Mesh& mesh : plan.meshes()) {
    if (AscendsAlongEachAxis(mesh)) continue;
    omissions.Add(
        "DTensor's collectives need ranks that ascend along each axis; renumber those of these "
        "meshes",
        mesh.name());
  }
  if (Json& pipeline = tables["pipeline"]; !pipeline.is_null()) {
    const bool has_virtual_stages = std::ssize(plan.meshes()) > plan.message().stages_size();
    const std::string schedule = pipeline["schedule"].get<std::string>();
    pipeline["schedule_class"] = ScheduleClass(schedule, has_virtual_stages, omissions);
  }
  return tables;
}

}  // namespace apcc::exporting
