#include "examples/executor/two_mesh_mlp.h"

#include <cmath>
#include <vector>

#include "absl/status/status_macros.h"

namespace executor {
namespace {

namespace api = apcc::api;

constexpr int64_t kBatch = 4;
constexpr int64_t kWidth = 32;
constexpr int64_t kHidden = 128;

std::string Linear(api::ModelBuilder& b, const std::string& name, const std::string& x,
                   int64_t inputs, int64_t outputs) {
  const std::string weight = b.Parameter(name + ".weight", api::kF32, {inputs, outputs},
                                         api::Normal{0, 1 / std::sqrt(inputs)});
  const std::string bias = b.Parameter(name + ".bias", api::kF32, {outputs}, api::Normal{0, 0.1});
  return b.Add({name, "Gemm", {x, weight, bias}});
}

template <typename T>
api::Tensor TensorOf(api::Shape shape, const std::vector<T>& values) {
  return {api::DataTypeOf<T>(), std::move(shape),
          std::string(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T))};
}

}  // namespace

absl::StatusOr<api::Model> TwoMeshMlp() {
  api::ModelBuilder b("two meshes");
  const std::string table = b.Parameter("embedding", api::kF32, {kWidth, kWidth}, api::Normal{});
  std::string x = b.Op("Gather", {table, b.Input("ids", api::kI32, {kBatch})});
  x = Linear(b, "up", x, kWidth, kHidden);
  x = b.Op("MatMul",
           {x, b.Parameter("matrix", api::kF32, {kHidden, kHidden}, api::Normal{0, 0.1})});
  x = b.Op("Gelu", {x}, {{"approximate", "tanh"}});
  x = b.Op("Add", {Linear(b, "left", x, kHidden, kWidth), Linear(b, "right", x, kHidden, kWidth)});
  const std::string error = b.Op("Sub", {x, b.Input("labels", api::kF32, {kBatch, 1})});
  b.Output(b.Op("ReduceMean", {b.Op("Mul", {error, error})}, {{"keepdims", 0}}), "loss");
  return b.Build();
}

absl::StatusOr<api::Job> TwoMeshJob() {
  api::Job job;
  job.AddMesh("A", {{"x", 2}}, {0, 1});
  job.AddMesh("B", {{"x", 2}}, {2, 3});
  job.Shard("embedding", "x,_", "A");
  job.Shard("up.weight", "_,x", "A");
  job.Shard("matrix", "x,_", "A");
  job.Shard("left.weight", "x,_", "B");
  job.Shard("right.weight", "x,_", "B");
  job.Shard("labels", "_,_", "B");
  job.DisableFusion();
  ABSL_RETURN_IF_ERROR(job.Set({{"--optimizer", "adam"}, {"--lr", "0.001"}}));
  return job;
}

std::map<std::string, api::Tensor> TwoMeshBatch() {
  return {{"ids", TensorOf<int32_t>({kBatch}, {3, 30, 17, 3})},
          {"labels", TensorOf<float>({kBatch, 1}, {1, -1, 0.5, 1})}};
}

}  // namespace executor
