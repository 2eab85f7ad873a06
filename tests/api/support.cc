#include "tests/api/support.h"

#include <array>
#include <cmath>

#include "api/dl_tensors.h"
#include "api/model_data.h"
#include "compiler/oracle.h"
#include "gtest/gtest.h"

namespace apcc::api {
namespace {

HostTensor ToHost(const Tensor& tensor) {
  return HostTensor::FromBytes(Must(ToElementType(tensor.type)), tensor.shape, tensor.bytes);
}

}  // namespace

Job JobOf(const Flags& flags) {
  Job job;
  ABSL_CHECK_OK(job.Set(flags));
  return job;
}

Tensor Wave(const Shape& shape, int seed) {
  std::vector<float> values(ElementCount(shape));
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(0.7 * i * i + seed);
  return {
      kF32, shape, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)}};
}

std::vector<float> FloatsOf(const Tensor& tensor) {
  return {tensor.data<float>(), tensor.data<float>() + ElementCount(tensor.shape)};
}

void BuildMlp(ModelBuilder& b, const std::string& activation) {
  std::string x = b.Input("x", kF32, {"batch", 6});
  b.SetModule("up");
  x = b.Add({"up", "MatMul", {x, b.Parameter("up.weight", Wave({6, 10}, 1))}});
  x = b.Add({"activation", activation, {x}});
  b.SetModule("down");
  x = b.Add({"down", "MatMul", {x, b.Parameter("down.weight", kF32, {10, 3}, Normal{0, 0.3})}});
  x = b.Add({"prediction", "Tanh", {x}});
  b.SetModule("");
  const std::string error = b.Op("Sub", {x, b.Input("y", kF32, {"batch", 3})});
  b.Output(b.Op("ReduceMean", {b.Op("Mul", {error, error})}, {{"keepdims", 0}}), "loss");
}

Model Mlp() {
  ModelBuilder b;
  BuildMlp(b, "Tanh");
  return Must(b.Build());
}

Model Lookup() {
  ModelBuilder b;
  const std::string rows =
      b.Op("Gather", {b.Parameter("table", Wave({5, 3}, 1)), b.Input("ids", kI64, {2})});
  b.Output(b.Op("ReduceMean", {b.Op("Mul", {rows, rows})}, {{"keepdims", 0}}), "loss");
  return Must(b.Build());
}

Inputs Ids(int64_t first, int64_t second) {
  const std::array<int64_t, 2> ids = {first, second};
  return {{"ids", Tensor{kI64, {2}, {reinterpret_cast<const char*>(ids.data()), sizeof(ids)}}}};
}

void ExpectToOutlastAFailedEvaluation(SessionOptions options) {
  const Job job =
      JobOf({{"--mesh", "dp=2"}, {"--shard", "ids=dp"}, {"--optimizer", "adam"}, {"--zero", "3"}});
  const Plan plan = Must(Compile(Lookup(), job));
  options.evaluates = true;
  Session disturbed = Must(Session::Create(plan, options));
  Session calm = Must(Session::Create(plan, options));
  ASSERT_TRUE(disturbed.SetLearningRate(0.1).ok());
  ASSERT_TRUE(calm.SetLearningRate(0.1).ok());
  for (int step = 0; step < 3; ++step) {
    EXPECT_EQ(Must(disturbed.Step(Ids(0, step))).loss, Must(calm.Step(Ids(0, step))).loss);
    EXPECT_TRUE(absl::IsOutOfRange(disturbed.Evaluate(Ids(1, 5)).status()));
    EXPECT_EQ(Must(disturbed.Read("table")).bytes, Must(calm.Read("table")).bytes);
  }
  EXPECT_EQ(Must(disturbed.Evaluate(Ids(1, 2))).at("loss").bytes,
            Must(calm.Evaluate(Ids(1, 2))).at("loss").bytes);
}

std::vector<double> OracleLosses(const Model& model, const Job& job,
                                 const std::vector<std::map<std::string, Tensor>>& batches) {
  const Plan plan = Must(Compile(model, job));
  const Session fresh = Must(Session::Create(plan));
  HostTensors weights;
  for (const TensorInfo& tensor : plan.tensors()) {
    if (tensor.role == TensorInfo::Role::kParameter)
      weights[tensor.name] = ToHost(Must(fresh.Read(tensor.name)));
  }
  Oracle oracle = Must(Oracle::Create(model.data().imported.program, job.data().message, weights));
  std::vector<double> losses;
  for (const auto& batch : batches) {
    HostTensors inputs;
    for (const auto& [name, tensor] : batch) inputs[name] = ToHost(tensor);
    losses.push_back(Must(oracle.Step(inputs)).at("loss").floats[0]);
  }
  return losses;
}

std::vector<double> OracleLosses(const Model& model, const Job& job, int64_t rows, int steps) {
  std::vector<std::map<std::string, Tensor>> batches;
  for (int step = 0; step < steps; ++step) {
    const Batch batch(rows, step);
    batches.push_back({{"x", batch.x}, {"y", batch.y}});
  }
  return OracleLosses(model, job, batches);
}

std::vector<double> Losses(Session& session, int64_t rows, int steps, int first) {
  std::vector<double> losses(steps);
  for (int step = 0; step < steps; ++step) {
    losses[step] = Must(session.Step(Batch(rows, first + step).inputs())).loss.value();
  }
  return losses;
}

}  // namespace apcc::api
