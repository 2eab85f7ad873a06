#include <optional>
#include <string>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/flag_values.h"
#include "compiler/job/job.h"
#include "support/file.h"
#include "support/proto_file/compact_text.h"
#include "support/proto_file/proto_file.h"

namespace apcc::cli {
namespace {

enum class Target : uint8_t { kJob, kTorch, kJax, kOnnx };

constexpr char kJobHeading[] =
    "# A Job, as proto/job.proto describes it. To compile it:\n"
    "#   apcc compile MODEL --job THIS_FILE -o PLAN\n";

class ExportCommand : public Command {
 public:
  Usage Declare() override {
    Flag target = ChoiceFlag<Target>("--to",
                                     {{"job", Target::kJob},
                                      {"torch", Target::kTorch},
                                      {"jax", Target::kJax},
                                      {"onnx", Target::kOnnx}},
                                     "What to write. Only job is built yet", target_);
    target.kind = Flag::Kind::kRequired;
    return {"export",
            "Write the job that a plan was compiled from",
            {{"OPTIONS",
              {PlanArgument(plan_path_), target,
               RequiredFlag({"-o,--output", "FILE",
                             "Where to write it: as text, or as JSON if the name ends in .json"},
                            output_path_)}}},
            R"(
  # Edit what the search found, and compile it again.
  apcc compile gpt2.onnx --cluster h100:4x8 --optimizer adamw --auto -o gpt2.plan
  apcc export gpt2.plan --to job -o gpt2.job
  apcc compile gpt2.onnx --job gpt2.job -o gpt2.plan)"};
  }

  absl::Status Run(Console& console) override {
    if (target_ != Target::kJob) {
      return absl::UnimplementedError(
          "exports to torch, jax and onnx are not built yet; only --to job is");
    }
    ABSL_RETURN_IF_ERROR(CheckOutputPath(output_path_, {plan_path_}));
    ABSL_ASSIGN_OR_RETURN(const plan::Plan plan, LoadPlan(plan_path_));
    ABSL_RETURN_IF_ERROR(CheckOutputPath(output_path_, WeightFiles(plan)));
    // Older plans name their cluster's file.
    const proto::Job job = WithClusterFileInlined(plan.message().job(), plan.message().cluster());
    if (output_path_.ends_with(".json")) return WriteProtoFile(output_path_, job);
    return WriteFileAtomically(output_path_, absl::StrCat(kJobHeading, CompactText(job)));
  }

 private:
  std::string plan_path_;
  std::optional<Target> target_;
  std::string output_path_;
};

}  // namespace

std::unique_ptr<Command> MakeExportCommand() { return std::make_unique<ExportCommand>(); }

}  // namespace apcc::cli
