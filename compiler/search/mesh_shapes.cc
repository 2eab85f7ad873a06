#include "compiler/search/mesh_shapes.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace apcc::search {
namespace {

constexpr size_t kSplittingAxes = 2;

void AddName(std::string_view name, std::vector<std::string>& names) {
  if (!name.empty() && std::ranges::count(names, name) == 0) names.emplace_back(name);
}

std::vector<std::string> TensorAxes(const proto::Job& job) {
  std::vector<std::string> names;
  auto add_spec = [&](std::string_view spec) {
    for (const std::string_view word : absl::StrSplit(spec, absl::ByAnyChar(",+*{}()@? \t"))) {
      if (!word.empty() && word != "_" && !absl::ascii_isdigit(word[0])) AddName(word, names);
    }
  };
  for (const proto::ValueAnnotation& value : job.shard()) add_spec(value.spec());
  for (const proto::OpAnnotation& op : job.ops()) {
    std::ranges::for_each(op.operands(), add_spec);
    std::ranges::for_each(op.results(), add_spec);
  }
  for (const std::string& axis : job.zero().axes()) AddName(axis, names);
  AddName(job.sequence_parallel(), names);
  return names;
}

std::vector<MeshLayout> GivenShapes(const proto::Job& job, int64_t most_stages) {
  MeshLayout given;
  if (job.meshes_size() > 1) given.push_back({"", job.meshes_size(), /*holds_stages=*/true});
  for (const proto::Mesh::Axis& axis : job.meshes(0).axes()) {
    given.push_back({std::string(axis.name()), axis.size(), axis.name() == job.pipeline().axis()});
  }
  if (job.meshes_size() > 1 || !job.pipeline().axis().empty()) return {given};
  std::vector<MeshLayout> shapes;
  const std::vector<std::string> taken = TensorAxes(job);
  for (size_t a = 0; a < given.size(); ++a) {
    if (given[a].size > 1 && given[a].size <= most_stages &&
        std::ranges::count(taken, given[a].name) == 0) {
      shapes.emplace_back(given)[a].holds_stages = true;
    }
  }
  if (shapes.empty() || !WantsStages(job)) shapes.insert(shapes.begin(), given);
  return shapes;
}

// Gives the axes from `next` on every size, so that together they have `devices`.
void AddSizes(MeshLayout& axes, size_t next, int64_t devices, std::vector<MeshLayout>& sized) {
  if (next + 1 == axes.size()) {
    axes[next].size = devices;
    return sized.push_back(axes);
  }
  for (const int64_t size : Divisors(devices)) {
    axes[next].size = size;
    AddSizes(axes, next + 1, devices / size, sized);
  }
}

}  // namespace

int64_t WorkersOf(const MeshLayout& mesh) {
  const auto axis = std::ranges::find(mesh, true, &MeshAxis::holds_stages);
  return axis == mesh.end() ? 1 : axis->size;
}

bool WantsStages(const proto::Job& job) {
  return job.pipeline().ByteSizeLong() > 0 ||
         std::ranges::any_of(job.modules(), &proto::ModuleSettings::has_stage);
}

std::vector<std::string> NamedAxes(const proto::Job& job) {
  std::vector<std::string> names = TensorAxes(job);
  AddName(job.pipeline().axis(), names);
  return names;
}

std::vector<int64_t> Divisors(int64_t number) {
  std::vector<int64_t> divisors;
  for (int64_t low = 1; low <= number / low; ++low) {
    if (number % low != 0) continue;
    divisors.push_back(low);
    if (low != number / low) divisors.push_back(number / low);
  }
  std::ranges::sort(divisors);
  return divisors;
}

std::vector<MeshLayout> MeshShapes(const proto::Job& job, int64_t devices, int64_t most_stages) {
  if (!job.meshes().empty()) return GivenShapes(job, most_stages);
  MeshLayout axes;
  for (const std::string& name : TensorAxes(job)) {
    if (name != job.pipeline().axis()) axes.push_back({name});
  }
  axes.resize(std::max(axes.size() + (axes.size() <= kSplittingAxes ? 1 : 0), kSplittingAxes));
  axes.push_back({std::string(job.pipeline().axis()), 1, /*holds_stages=*/true});
  std::vector<MeshLayout> sized;
  AddSizes(axes, 0, devices, sized);
  std::erase_if(sized, [&](const MeshLayout& mesh) {
    const int64_t rows = job.pipeline().table_size();
    return rows > 0 ? WorkersOf(mesh) != rows : WorkersOf(mesh) > most_stages;
  });

  // An axis that the user asks for has one rank only if it must.
  auto idle = [&](const MeshLayout& mesh) {
    return std::ranges::count_if(mesh, [&](const MeshAxis& axis) {
      return axis.size == 1 && (!axis.name.empty() || (axis.holds_stages && WantsStages(job)));
    });
  };
  if (sized.empty()) return {};
  const int64_t fewest_idle = idle(std::ranges::min(sized, {}, idle));
  std::set<MeshLayout> shapes;
  for (MeshLayout& mesh : sized) {
    if (idle(mesh) > fewest_idle) continue;
    std::erase_if(mesh, [](const MeshAxis& axis) { return axis.size == 1 && axis.name.empty(); });
    // Where an axis of one rank stands makes no difference.
    const auto larger =
        std::ranges::stable_partition(mesh, [](const MeshAxis& a) { return a.size == 1; });
    std::ranges::sort(larger);
    do {
      shapes.insert(mesh);
    } while (std::ranges::next_permutation(larger).found);
  }
  return {shapes.begin(), shapes.end()};
}

}  // namespace apcc::search
