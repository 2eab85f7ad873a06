// Compiles a program, runs it beside the oracle, and lets a test look at the plan.
#ifndef APCC_TESTS_INTEGRATION_HARNESS_H_
#define APCC_TESTS_INTEGRATION_HARNESS_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/check/check.h"
#include "compiler/estimate/estimate.h"
#include "compiler/import/program_builder.h"
#include "ir/plan/plan.h"
#include "proto/job.pb.h"

namespace apcc {

// `mesh` and `shards` are as on the command line. `rest` is a text proto.
proto::Job MakeJob(std::string_view mesh, const std::vector<std::string>& shards,
                   std::string_view rest = "");

// These three end the test program on an error, with its message.
plan::Plan MustCompile(const proto::Program& program, const proto::Job& job);
Estimate MustEstimate(const plan::Plan& plan, const EstimateOptions& options = {});
plan::RankProgram MustSpecialize(const plan::Plan& plan, int64_t rank);

// The message with which compiling fails, or "" if it does not.
std::string CompileError(const proto::Program& program, const proto::Job& job);
// A line for each.
std::string NotesOf(const plan::Plan& plan);

// So many from 0, or those of APCC_SEEDS=FIRST:END.
std::vector<uint32_t> TestSeeds(uint32_t count);

// On the CPU, or with APCC_TEST_BACKEND=cuda on the CUDA back end.
CheckOptions TestCheckOptions();

// Expects the plan to match the oracle, with streams delayed at random and memory poisoned.
// Returns the plan's outputs. Without `inputs`, they are made up.
NamedTensors ExpectMatchesOracle(const proto::Program& program, const proto::Job& job,
                                 const NamedTensors& inputs = {});

HostTensor Floats(const Shape& shape, std::vector<double> values);
// 0, 1, 2...
HostTensor Ramp(const Shape& shape);
// The elements of a float tensor that a session gave. Ends the test program on an error.
std::vector<double> FloatsRead(const absl::StatusOr<runtime::Tensor>& tensor);

// x W + b, with parameters NAME.weight and NAME.bias.
std::string Linear(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                   int64_t outputs);
std::string MeanSquare(ProgramBuilder& b, const std::string& x);
std::string SumOfAll(ProgramBuilder& b, const std::string& x);
std::string TrainingDropout(ProgramBuilder& b, const std::string& x, double ratio);

// The instructions of one step, in order.
std::vector<plan::Instruction> StepOf(const plan::RankProgram& program);

// Those of `instructions` that are a collective of this kind.
std::vector<plan::Instruction> Collectives(const std::vector<plan::Instruction>& instructions,
                                           proto::CollectiveKind kind);

}  // namespace apcc

#endif  // APCC_TESTS_INTEGRATION_HARNESS_H_
