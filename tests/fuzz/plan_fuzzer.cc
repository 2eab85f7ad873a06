// Plans, as binary, text and JSON. One that passes the verifier must be safe to run.
#include <algorithm>
#include <array>
#include <sstream>

#include "apcc/commands.h"
#include "ir/plan/plan_file.h"
#include "ir/plan/plan_text.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {
namespace {

constexpr int64_t kMostRanks = 256;

void Explain(const std::string& path, size_t way) {
  const std::string output = ScratchPath("output");
  const std::array<std::pair<std::string_view, api::Flags>, 7> commands = {{
      {"show", {{"PLAN", path}}},
      {"show", {{"PLAN", path}, {"--why", "*"}}},
      {"estimate", {{"PLAN", path}, {"--trace", output}}},
      {"report", {{"PLAN", path}, {"--output", output}}},
      {"export", {{"PLAN", path}, {"--to", "job"}, {"--output", output}}},
      {"export", {{"PLAN", path}, {"--to", "torch"}, {"--output", output}}},
      {"export", {{"PLAN", path}, {"--to", "jax"}, {"--output", output}}},
  }};
  const auto& [name, flags] = commands[way % commands.size()];
  std::ostringstream printed;
  Passes(api::RunCommand(name, flags, printed, printed));
}

}  // namespace

void Try(std::string_view bytes) {
  const std::string path = WriteScratch("plan", bytes);
  const absl::StatusOr<plan::Plan> plan = plan::ReadPlan(path);
  if (!Passes(plan) || plan->world_size() > kMostRanks) return;
  // `apcc show` takes a plan that is not verified.
  Passes(plan::PlanText(*plan));
  if (!Passes(plan::VerifyPlan(*plan, path))) return;
  Explain(path, bytes.size());
  // A path could name any file of this machine.
  auto reads_a_file = [](const proto::Tensor& tensor) { return tensor.source().has_file(); };
  if (std::ranges::none_of(plan->message().tensors(), reads_a_file)) ExercisePlan(*plan);
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<apcc::proto::Plan>(data, size, room, seed);
}
