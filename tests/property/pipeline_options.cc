#include "tests/property/pipeline_options.h"

#include <algorithm>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"

namespace apcc {
namespace {

void AddAxis(Choices& c, int workers, proto::Job& job) {
  proto::Mesh mesh;
  mesh.set_name(job.meshes(0).name());
  std::vector<proto::Mesh::Axis> axes(job.meshes(0).axes().begin(), job.meshes(0).axes().end());
  proto::Mesh::Axis& axis = *axes.emplace(axes.begin() + c.Below(std::ssize(axes) + 1));
  axis.set_name("pp");
  axis.set_size(workers);
  mesh.mutable_axes()->Assign(axes.begin(), axes.end());
  *job.mutable_meshes(0) = mesh;
  job.mutable_pipeline()->set_axis("pp");
  if (job.has_cluster()) job.set_cluster("h100:6x3");
}

// Some of the layers, in ascending stages.
void PlaceModules(Choices& c, int stages, RandomCase& test) {
  std::set<std::string> modules;
  for (const proto::Node& node : test.program.nodes()) {
    if (!node.module().empty()) modules.emplace(node.module());
  }
  int stage = 0;
  for (const std::string& name : modules) {
    stage = std::min<int>(stages - 1, stage + c.Below(2));
    if (c.OneIn(3)) continue;
    proto::ModuleSettings& module = *test.job.add_modules();
    module.set_pattern(name);
    module.set_stage(stage);
  }
}

// The micro-batches advance in any order, and so overtake each other.
void ChooseTable(Choices& c, const PipelineOptions& options, int stages, proto::Job& job) {
  struct Work {
    std::string letter;
    int microbatch = 0;
    int stage = 0;
  };
  const bool splits_backward = c.OneIn(2);
  std::mt19937 random(c.Below(1000));
  std::vector<std::string> rows(options.workers);
  std::vector<Work> ready;
  ready.reserve(options.microbatches);
  for (int i = 0; i < options.microbatches; ++i) ready.push_back({"F", i, 0});
  while (!ready.empty()) {
    std::swap(ready[random() % ready.size()], ready.back());
    const auto [letter, microbatch, stage] = ready.back();
    ready.pop_back();
    absl::StrAppend(&rows[stage % options.workers], letter, microbatch, ".",
                    stage / options.workers, " ");
    if (letter == "F" && stage + 1 < stages) ready.push_back({"F", microbatch, stage + 1});
    if (letter == "F" && stage + 1 == stages) ready.push_back({"B", microbatch, stage});
    if (letter == "B" && stage > 0) ready.push_back({"B", microbatch, stage - 1});
    if (letter == "B" && splits_backward) ready.push_back({"W", microbatch, stage});
  }
  job.mutable_pipeline()->mutable_table()->Assign(rows.begin(), rows.end());
}

}  // namespace

PipelineOptions ChoosePipelineOptions(Choices& c) {
  if (!c.OneIn(2)) return {};
  return {.microbatches = c.OneOf({1, 2, 2, 3, 3, 4, 5, 7}),
          .workers = c.OneOf({0, 2, 2, 2, 2, 3, 1}),
          .free_step = static_cast<size_t>(c.Below(64))};
}

void AddPipeline(Choices& c, const PipelineOptions& options, RandomCase& test) {
  if (options.microbatches == 1 && options.workers == 0) return;
  proto::Job& job = test.job;
  job.mutable_microbatches()->set_count(options.microbatches);
  proto::Pipeline& pipeline = *job.mutable_pipeline();
  pipeline.set_schedule(c.OneOf({proto::Pipeline::ONE_F_ONE_B, proto::Pipeline::GPIPE,
                                 proto::Pipeline::INTERLEAVED, proto::Pipeline::ZERO_BUBBLE}));
  if (options.workers == 0) return;
  AddAxis(c, options.workers, job);
  pipeline.set_virtual_stages(pipeline.schedule() == proto::Pipeline::INTERLEAVED
                                  ? c.OneOf({2, 2, 2, 2, 3})
                                  : c.OneOf({1, 1, 1, 2}));
  const int stages = options.workers * pipeline.virtual_stages();
  if (c.OneIn(4)) PlaceModules(c, stages, test);
  if (options.workers > 1 && c.OneIn(5)) {
    pipeline.clear_schedule();
    ChooseTable(c, options, stages, job);
  }
}

}  // namespace apcc
