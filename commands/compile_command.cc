#include <algorithm>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/layout_table.h"
#include "commands/model_flags.h"
#include "commands/pricing.h"
#include "commands/search_output.h"
#include "compiler/estimate/estimate.h"
#include "support/proto_file/proto_file.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

// "a training plan (adamw, minimizing loss) for 4 ranks".
std::string Describe(const Compiled& compiled) {
  const proto::Plan& plan = compiled.plan.message();
  const std::string ranks = Counted(compiled.plan.world_size(), "rank");
  if (!plan.has_loss()) return absl::StrCat("an inference plan for ", ranks);
  return absl::StrCat(
      "a training plan (",
      absl::AsciiStrToLower(proto::Optimizer::Kind_Name(compiled.job.optimizer().kind())),
      ", minimizing ", plan.tensors(plan.loss()).name(), ") for ", ranks);
}

// Ranks along an axis that splits nothing all do the same work, which is seldom what was meant.
std::vector<std::string> IdleAxisWarnings(const plan::Plan& plan, bool was_searched) {
  std::vector<std::string> warnings;
  for (const Mesh& mesh : plan.meshes()) {
    for (const auto& [name, size] : mesh.axes()) {
      const Axes axis = {mesh.WholeAxis(mesh.FindAxis(name).value_or(0))};
      const bool used = std::ranges::any_of(plan.shardings(), [&](const Sharding& sharding) {
        return sharding.mesh == mesh && AnyOverlap(sharding.SplitAxes(), axis);
      });
      if (used || size == 1) continue;
      warnings.push_back(
          absl::StrCat("nothing is split over the axis ", name, ", so its ", size,
                       " ranks repeat the same work; ",
                       was_searched ? "fewer devices would be as fast" : "name it in a --shard"));
    }
  }
  return warnings;
}

class CompileCommand : public Command {
 public:
  Usage Declare() override {
    return {"compile", "Compile a model and a job into a verified plan, and price it",
            model_.Declare({{"OPTIONS",
                             {RequiredFlag({"-o,--output", "PLAN",
                                            "Where to write the plan: as JSON if the name ends in "
                                            ".json, as text if in .txtpb, and else as binary"},
                                           plan_path_),
                              JsonFlag(json_)}}}),
            R"(
  # Inference on one rank.
  apcc compile model.onnx --dim batch=8 -o model.plan

  # Training on 64 H100s, laid out by the search.
  apcc compile model.onnx --cluster h100:8x8 --optimizer adamw --auto -o model.plan

  # GPT-2, trained with data and tensor parallelism.
  apcc compile gpt2.onnx --mesh dp=2,tp=2 --shard 'x=dp,_' --shard 'labels=dp,_' \
      --shard '*.c_attn.weight=_,tp' --shard '*.c_fc.weight=_,tp' \
      --shard '*.c_proj.weight=tp,_' --optimizer adamw --lr 1e-4 -o gpt2.plan

  # A job file on a larger mesh, priced for 4 nodes of 8 H100s.
  apcc compile gpt2.onnx --job gpt2.job --mesh dp=16,tp=2 --cluster h100:4x8 -o gpt2.plan)"};
  }

  absl::Status Run(Console& console) override {
    ABSL_RETURN_IF_ERROR(CheckOutputPath(plan_path_, model_.paths()));
    ABSL_ASSIGN_OR_RETURN(const Compiled compiled, model_.CompileModel(console));
    const plan::Plan& plan = compiled.plan;
    ABSL_RETURN_IF_ERROR(CheckOutputPath(plan_path_, WeightFiles(plan)));
    ABSL_RETURN_IF_ERROR(CheckOutputPath(plan_path_, {std::string(compiled.job.cluster())}));
    ABSL_ASSIGN_OR_RETURN(const Cluster cluster, Cluster::Create(plan.message().cluster()));
    ABSL_ASSIGN_OR_RETURN(const Estimate estimate, EstimatePlan(plan, cluster));
    // Before anything is printed, since a closed pipe ends the process.
    ABSL_RETURN_IF_ERROR(WriteProtoFileVersionLast(plan_path_, plan.message()));
    if (!json_) {
      ABSL_RETURN_IF_ERROR(
          console.Print(absl::StrCat("Wrote ", plan_path_, ": ", Describe(compiled), ".\n\n",
                                     compiled.search ? SearchText(*compiled.search) + "\n" : "",
                                     LayoutTable(plan.message(), plan.shardings()), "\n")));
    }
    console.Warnings(IdleAxisWarnings(plan, compiled.search.has_value()));
    return PrintEstimate(plan, cluster, estimate, json_, console, /*communication=*/nullptr,
                         compiled.search ? &*compiled.search : nullptr);
  }

 private:
  ModelFlags model_;
  std::string plan_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCompileCommand() { return std::make_unique<CompileCommand>(); }

}  // namespace apcc::cli
