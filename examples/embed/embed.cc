// Builds an MLP, shards it over four ranks, and trains it on the program's own arrays.
#include <cmath>
#include <cstdio>
#include <random>
#include <vector>

#include "absl/status/status_macros.h"
#include "apcc/apcc.h"

namespace {

constexpr int64_t kBatch = 64;
constexpr int64_t kFeatures = 8;
constexpr int64_t kHidden = 64;
constexpr int kSteps = 300;

std::string Linear(apcc::ModelBuilder& b, const std::string& name, const std::string& x,
                   int64_t inputs, int64_t outputs) {
  b.SetModule(name);
  const std::string weight = b.Parameter(name + ".weight", apcc::kF32, {inputs, outputs},
                                         apcc::Normal{0, 1 / std::sqrt(inputs)});
  const std::string bias = b.Parameter(name + ".bias", apcc::kF32, {outputs}, apcc::Fill{0});
  return b.Op("Gemm", {x, weight, bias});
}

absl::StatusOr<apcc::Model> BuildModel() {
  apcc::ModelBuilder b("mlp");
  std::string x = b.Input("x", apcc::kF32, {"batch", kFeatures});
  x = b.Op("Tanh", {Linear(b, "up", x, kFeatures, kHidden)});
  x = Linear(b, "down", x, kHidden, 1);
  b.SetModule("");
  const std::string error = b.Op("Sub", {x, b.Input("y", apcc::kF32, {"batch", 1})});
  b.Output(b.Op("ReduceMean", {b.Op("Mul", {error, error})}, {{"keepdims", 0}}), "loss");
  return b.Build();
}

absl::StatusOr<apcc::Plan> CompileModel(const apcc::Model& model) {
  apcc::Job job;
  job.BindDim("batch", kBatch);
  job.AddMesh("mesh", {{"dp", 2}, {"tp", 2}});
  job.Shard("x", "dp,_");
  job.Shard("up.weight", "_,tp");
  ABSL_RETURN_IF_ERROR(job.Set({{"--optimizer", "adam"}, {"--lr", "0.01"}}));
  return apcc::Compile(model, job);
}

absl::Status Train() {
  ABSL_ASSIGN_OR_RETURN(const apcc::Model model, BuildModel());
  ABSL_ASSIGN_OR_RETURN(const apcc::Plan plan, CompileModel(model));
  for (const apcc::TensorInfo& tensor : plan.tensors()) {
    if (tensor.trained) std::printf("%-12s %s\n", tensor.name.c_str(), tensor.layout.c_str());
  }

  ABSL_ASSIGN_OR_RETURN(apcc::Session session, apcc::Session::Create(plan));
  std::mt19937 random(0);
  std::normal_distribution<float> normal;
  std::vector<float> x(kBatch * kFeatures);
  std::vector<float> y(kBatch);
  for (int step = 0; step <= kSteps; ++step) {
    for (float& value : x) value = normal(random);
    for (int64_t i = 0; i < kBatch; ++i) y[i] = std::sin(x[i * kFeatures]) + x[i * kFeatures + 1];
    ABSL_ASSIGN_OR_RETURN(const apcc::StepResult result,
                          session.Step({{"x", apcc::TensorRef(x.data(), {kBatch, kFeatures})},
                                        {"y", apcc::TensorRef(y.data(), {kBatch, 1})}}));
    if (step % 50 == 0) std::printf("step %3d  loss %.4f\n", step, *result.loss);
  }
  return absl::OkStatus();
}

}  // namespace

int main() {
  const absl::Status status = Train();
  if (!status.ok()) std::fprintf(stderr, "%s\n", status.ToString().c_str());
  return status.ok() ? 0 : 1;
}
