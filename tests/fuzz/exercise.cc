#include "tests/fuzz/exercise.h"

#include <algorithm>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "compiler/compile.h"
#include "compiler/estimate/estimate.h"
#include "compiler/import/model_file.h"
#include "compiler/import/model_job.h"
#include "compiler/job/job.h"
#include "runtime/session.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {
namespace {

constexpr int64_t kMostRanksCompiled = 64;
constexpr int kMostMicrobatches = 16;
constexpr int64_t kMostRanksRun = 6;
constexpr int64_t kMostBytesRun = 1 << 18;
constexpr double kMostSecondsRun = 0.01;

bool IsQuickToRun(const plan::Plan& plan) {
  if (plan.world_size() > kMostRanksRun) return false;
  const absl::StatusOr<Estimate> estimate =
      EstimatePlan(plan, *Cluster::Preset("cpu", plan.world_size()));
  return Passes(estimate) && estimate->peak_memory_bytes <= kMostBytesRun &&
         estimate->step_seconds <= kMostSecondsRun &&
         std::ranges::all_of(runtime::InputSpecs(plan), [](const runtime::TensorSpec& input) {
           return input.bytes() <= kMostBytesRun;
         });
}

void BindDims(const proto::Program& program, proto::Job& job) {
  for (const proto::Input& input : program.inputs()) {
    for (const std::string& dim : input.shape()) {
      if (int64_t size = 0; !absl::SimpleAtoi(dim, &size)) (*job.mutable_dims())[dim] = 4;
    }
  }
}

void SplitFirstInput(const proto::Program& program, size_t dimension, proto::Job& job) {
  if (program.inputs().empty() || program.inputs(0).shape().empty()) return;
  const proto::Input& input = program.inputs(0);
  proto::Mesh::Axis& axis = *job.add_meshes()->add_axes();
  axis.set_name("x");
  axis.set_size(3);
  proto::ValueAnnotation& annotation = *job.add_shard();
  annotation.set_pattern(input.name());
  for (size_t i = 0; i < input.shape_size(); ++i) {
    *annotation.mutable_spec() += i > 0 ? "," : "";
    *annotation.mutable_spec() += i == dimension % input.shape_size() ? "x" : "_";
  }
}

// Minimizes the first output's sum. A model without parameters has its first input trained.
void Train(proto::Program& program, proto::Job& job) {
  proto::Node& sum = *program.add_nodes();
  sum.set_op("ReduceSum");
  sum.add_inputs(program.outputs(0));
  sum.add_outputs("total");
  proto::Node::Attribute& keeps = *sum.add_attributes();
  keeps.set_name("keepdims");
  keeps.add_ints(0);
  program.add_outputs("total");
  job.set_loss("total");
  job.mutable_optimizer()->set_kind(proto::Optimizer::SGD);
  job.set_no_evaluation(true);
  if (!program.parameters().empty() || program.inputs().empty()) return;
  job.add_parameters(program.inputs(0).name());
  proto::Initializer& start = *job.add_initializers();
  start.set_pattern(program.inputs(0).name());
  start.mutable_source()->set_fill(0.5);
}

}  // namespace

const proto::Program& FixedModel() {
  static const auto& model = *new absl::StatusOr(ReadModel("tests/fuzz/model.txtpb"));
  CHECK_OK(model.status());
  return model->program;
}

void ExercisePlan(const plan::Plan& plan, runtime::SessionOptions options) {
  const absl::StatusOr<Cluster> cluster = Cluster::Create(plan.message().cluster());
  if (Passes(cluster)) Passes(EstimatePlan(plan, *cluster));
  if (!IsQuickToRun(plan)) return;

  options.threads = 1;
  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan, options);
  if (!Passes(session)) return;
  static const auto& zeros = *new std::string(kMostBytesRun, '\0');
  runtime::TensorViews inputs;
  for (const runtime::TensorSpec& input : runtime::InputSpecs(plan)) {
    inputs[input.name] = {input.type, input.shape,
                          std::string_view(zeros).substr(0, input.bytes())};
  }
  if (!Passes(session->Step(inputs))) return;
  if (plan.message().has_loss()) Passes(session->ReadTensorAt(plan.message().loss()));
}

void ExerciseJob(const proto::Program& program, const proto::Job& job) {
  if (!Passes(ValidateJob(job))) return;
  const absl::StatusOr<std::vector<Mesh>> meshes = MeshesOf(job);
  if (!Passes(meshes) || job.microbatches().count() > kMostMicrobatches ||
      std::ranges::any_of(*meshes, [](const Mesh& m) { return m.size() > kMostRanksCompiled; })) {
    return;
  }
  const absl::StatusOr<plan::Plan> plan = Compile(program, job);
  if (Passes(plan)) ExercisePlan(*plan);
}

void ExerciseModel(const std::string& path, size_t way) {
  absl::StatusOr<ImportedModel> model = ReadModel(path);
  if (!Passes(model)) return;
  proto::Job given;
  BindDims(model->program, given);
  if (way % 2 == 1) SplitFirstInput(model->program, way / 4, given);
  if (way / 2 % 2 == 1) Train(model->program, given);
  std::vector<std::string> notes;
  const absl::StatusOr<proto::Job> job = JobForModel(*model, given, notes);
  if (Passes(job)) ExerciseJob(model->program, *job);
}

}  // namespace apcc::fuzz
