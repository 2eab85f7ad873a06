#include "tests/integration/harness.h"

#include <cmath>
#include <cstdlib>
#include <numeric>
#include <utility>
#include <variant>

#include "absl/log/check.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "compiler/compile.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"

namespace apcc {
namespace {

template <typename T>
T Must(absl::StatusOr<T> value) {
  CHECK_OK(value);
  return *std::move(value);
}

}  // namespace

proto::Job MakeJob(std::string_view mesh, const std::vector<std::string>& shards,
                   std::string_view rest) {
  proto::Job job;
  CHECK(google::protobuf::TextFormat::ParseFromString(rest, &job));
  if (!mesh.empty()) {
    *job.add_meshes() = ToProto(Must(Mesh::Create("mesh", Must(ParseMeshAxes(mesh)))));
  }
  for (const std::string& shard : shards) {
    proto::ValueAnnotation& annotation = *job.add_shard();
    annotation.set_pattern(shard.substr(0, shard.find('=')));
    annotation.set_spec(shard.substr(shard.find('=') + 1));
  }
  return job;
}

plan::Plan MustCompile(const proto::Program& program, const proto::Job& job) {
  return Must(Compile(program, job));
}

Estimate MustEstimate(const plan::Plan& plan, const EstimateOptions& options) {
  return Must(EstimatePlan(plan, Must(Cluster::Create(plan.message().cluster())), options));
}

plan::RankProgram MustSpecialize(const plan::Plan& plan, int64_t rank) {
  return Must(plan.Specialize(rank));
}

std::string CompileError(const proto::Program& program, const proto::Job& job) {
  return std::string(Compile(program, job).status().message());
}

std::string NotesOf(const plan::Plan& plan) { return absl::StrJoin(plan.message().notes(), "\n"); }

std::vector<uint32_t> TestSeeds(uint32_t count) {
  uint32_t first = 0;
  uint32_t end = count;
  if (const char* text = std::getenv("APCC_SEEDS")) {
    const std::vector<std::string_view> ends = absl::StrSplit(text, ':');
    CHECK(ends.size() == 2 && absl::SimpleAtoi(ends[0], &first) && absl::SimpleAtoi(ends[1], &end));
  }
  std::vector<uint32_t> seeds;
  for (uint32_t seed = first; seed < end; ++seed) seeds.push_back(seed);
  return seeds;
}

CheckOptions TestCheckOptions() {
  CheckOptions options;
  if (const char* backend = std::getenv("APCC_TEST_BACKEND")) {
    CHECK_EQ(std::string_view(backend), "cuda");
    options.session.backend = runtime::BackendKind::kCuda;
  }
  return options;
}

NamedTensors ExpectMatchesOracle(const proto::Program& program, const proto::Job& job,
                                 const NamedTensors& inputs) {
  CheckOptions options = TestCheckOptions();
  if (!inputs.empty()) options.batches = {inputs};
  CheckReport report = Must(CheckPlan(program, job, MustCompile(program, job), options));
  EXPECT_TRUE(report.status().ok()) << report.status();
  return std::move(report.outputs);
}

HostTensor Floats(const Shape& shape, std::vector<double> values) {
  return {proto::F32, shape, std::move(values)};
}

HostTensor Ramp(const Shape& shape) {
  HostTensor tensor = HostTensor::Zeros(proto::F32, shape);
  std::iota(tensor.floats.begin(), tensor.floats.end(), 0);
  return tensor;
}

std::vector<double> FloatsRead(const absl::StatusOr<runtime::Tensor>& tensor) {
  CHECK_OK(tensor);
  return HostTensor::FromBytes(tensor->type, tensor->shape, tensor->bytes).floats;
}

std::string Linear(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                   int64_t outputs) {
  const auto scope = b.Module(name);
  const std::string weight =
      b.Parameter("weight", {inputs, outputs}, NormalSource(1 / std::sqrt(inputs)));
  return b.Op("Gemm", {x, weight, b.Parameter("bias", {outputs}, NormalSource(0.1))});
}

std::string MeanSquare(ProgramBuilder& b, const std::string& x) {
  return b.Op("ReduceMean", {b.Op("Mul", {x, x})}, {{"keepdims", 0}});
}

std::string SumOfAll(ProgramBuilder& b, const std::string& x) {
  return b.Op("ReduceSum", {x}, {{"keepdims", 0}});
}

std::string TrainingDropout(ProgramBuilder& b, const std::string& x, double ratio) {
  return b.Op("Dropout", {x, b.Scalar(ratio), b.Constant(IntLiteral({}, {1}, proto::BOOL))});
}

std::vector<plan::Instruction> StepOf(const plan::RankProgram& program) {
  std::vector<plan::Instruction> step;
  for (const plan::Call& call : program.schedule) {
    const std::vector<plan::Instruction>& section = program.sections[call.section].instructions;
    step.insert(step.end(), section.begin(), section.end());
  }
  return step;
}

std::vector<plan::Instruction> Collectives(const std::vector<plan::Instruction>& instructions,
                                           proto::CollectiveKind kind) {
  std::vector<plan::Instruction> found;
  for (const plan::Instruction& instruction : instructions) {
    const auto* collective = std::get_if<plan::Collective>(&instruction.operation);
    if (collective != nullptr && collective->kind == kind) found.push_back(instruction);
  }
  return found;
}

}  // namespace apcc
