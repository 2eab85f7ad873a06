#include <optional>
#include <string>

#include "absl/status/status_macros.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/flag_values.h"
#include "compiler/export/export.h"
#include "support/errors.h"

namespace apcc::cli {
namespace {

using exporting::Target;

class ExportCommand : public Command {
 public:
  Usage Declare() override {
    Flag target = ChoiceFlag<Target>("--to",
                                     {{"job", Target::kJob},
                                      {"torch", Target::kTorch},
                                      {"jax", Target::kJax},
                                      {"onnx", Target::kOnnx}},
                                     "What to write: the plan's job, a Python file for DTensor or "
                                     "for JAX, or the model with ONNX's multi-device annotations",
                                     target_);
    target.kind = Flag::Kind::kRequired;
    return {"export",
            "Write a plan's job, or its layout for PyTorch, JAX or ONNX",
            {{"OPTIONS",
              {PlanArgument(plan_path_), target,
               RequiredFlag({"-o,--output", "FILE",
                             "Where to write it. Except for onnx, a name that ends in .json gives "
                             "JSON"},
                            output_path_),
               TextFlag({"--model", "FILE", "For onnx: the plan's model, if it has moved"},
                        options_.model_path)}}},
            R"(
  # Edit what the search found, and compile it again.
  apcc compile gpt2.onnx --cluster h100:4x8 --optimizer adamw --auto -o gpt2.plan
  apcc export gpt2.plan --to job -o gpt2.job
  apcc compile gpt2.onnx --job gpt2.job -o gpt2.plan

  # Use its layout elsewhere.
  apcc export gpt2.plan --to torch -o gpt2_layout.py
  apcc export gpt2.plan --to onnx -o gpt2_sharded.onnx)"};
  }

  absl::Status Run(Console& console) override {
    if (!options_.model_path.empty() && target_ != Target::kOnnx) {
      return Invalid("only --to onnx reads the model; leave --model out");
    }
    ABSL_RETURN_IF_ERROR(CheckOutputPath(output_path_, {plan_path_}));
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, LoadPlan(plan_path_));
    ABSL_RETURN_IF_ERROR(CheckOutputPath(output_path_, WeightFiles(plan)));
    ABSL_ASSIGN_OR_RETURN(const exporting::Exported exported,
                          exporting::ExportPlan(plan, *target_, output_path_, options_));
    console.Warnings(exported.omissions);
    return absl::OkStatus();
  }

 private:
  std::string plan_path_;
  std::optional<Target> target_;
  std::string output_path_;
  exporting::Options options_;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace apcc::cli
