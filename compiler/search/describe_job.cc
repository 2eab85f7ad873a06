#include "compiler/search/describe_job.h"

#include <algorithm>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

namespace apcc::search {

std::string DescribeJob(const proto::Job& job) {
  std::vector<std::string> parts;
  for (const proto::Mesh& mesh : job.meshes()) {
    parts.push_back(
        absl::StrJoin(mesh.axes(), ",", [](std::string* out, const proto::Mesh::Axis& axis) {
          absl::StrAppend(out, axis.name(), "=", axis.size());
        }));
  }
  if (parts.empty()) parts.emplace_back("one rank");
  if (!job.sequence_parallel().empty()) parts.emplace_back("sequence parallel");
  const proto::Pipeline& pipeline = job.pipeline();
  if (!pipeline.axis().empty() && pipeline.axis() != "pp") {
    parts.push_back(absl::StrCat("stages along ", pipeline.axis()));
  }
  if (pipeline.schedule() != proto::Pipeline::SCHEDULE_UNSPECIFIED) {
    parts.push_back(absl::StrReplaceAll(
        absl::AsciiStrToLower(proto::Pipeline::Schedule_Name(pipeline.schedule())),
        {{"one_f_one_b", "1f1b"}, {"_", "-"}}));
    if (pipeline.virtual_stages() > 1)
      absl::StrAppend(&parts.back(), " x", pipeline.virtual_stages());
  }
  if (job.microbatches().count() > 1)
    parts.push_back(absl::StrCat(job.microbatches().count(), " micro-batches"));
  if (job.zero().stage() > 0) {
    parts.push_back(
        absl::StrCat("ZeRO ", job.zero().stage(), job.zero().within_node() ? " in a node" : ""));
  }
  if (std::ranges::count(job.modules(), 3, &proto::ModuleSettings::zero_stage) > 0) {
    parts.emplace_back("partly ZeRO 3");
  }
  std::set<proto::Recompute> modes = {job.recompute()};
  for (const proto::ModuleSettings& module : job.modules()) {
    if (module.has_recompute()) modes.insert(module.recompute());
  }
  if (const proto::Recompute most = *modes.rbegin(); most != proto::RECOMPUTE_NONE) {
    const std::string name = absl::AsciiStrToLower(proto::Recompute_Name(most));
    parts.push_back(
        absl::StrCat(modes.size() > 1 ? "partly " : "", absl::StrReplaceAll(name, {{"_", " "}})));
  }
  return absl::StrJoin(parts, ", ");
}

}  // namespace apcc::search
