#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "commands/command.h"
#include "commands/files.h"
#include "runtime/checkpoint/checkpoint.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

class CheckpointCommand : public Command {
 public:
  Usage Declare() override {
    return {"checkpoint",
            "Merge a checkpoint's weights into one safetensors file",
            {{"OPTIONS",
              {RequiredFlag({"ACTION", "", "What to do: merge"}, action_),
               RequiredFlag({"DIR", "", "A folder that `apcc run --save` wrote"}, folder_),
               RequiredFlag({"-o,--output", "FILE", "The safetensors file to write"}, path_),
               SwitchFlag({"--trainable-only", "", "Only the parameters that the run trained"},
                          only_trained_)}}},
            R"(
  apcc checkpoint merge run1 -o model.safetensors
  apcc checkpoint merge run1 -o adapter.safetensors --trainable-only)"};
  }

  absl::Status Run(Console& console) override {
    if (action_ != "merge") {
      return Invalid("apcc checkpoint has no action ", Quoted(action_), "; the only one is merge");
    }
    ABSL_ASSIGN_OR_RETURN(const auto saved, checkpoint::Checkpoint::Open(folder_));
    ABSL_RETURN_IF_ERROR(CheckOutputPath(path_, saved.Paths()));
    ABSL_ASSIGN_OR_RETURN(const int count, checkpoint::Merge(saved, path_, only_trained_));
    return console.Print(absl::StrCat("Wrote ", Counted(count, "tensor"), ", as they were after ",
                                      Counted(saved.index().step(), "step"), ", to ", path_,
                                      ".\n"));
  }

 private:
  std::string action_;
  std::string folder_;
  std::string path_;
  bool only_trained_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeCheckpointCommand() { return std::make_unique<CheckpointCommand>(); }

}  // namespace apcc::cli
