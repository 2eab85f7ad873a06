#include "commands/data_flags.h"

#include <utility>

#include "runtime/data_files.h"
#include "runtime/launch/job.h"
#include "runtime/plan_tensors.h"
#include "runtime/session.h"
#include "support/errors.h"

namespace apcc::cli {

Flag PathsFlag(FlagText text, std::vector<std::string>& target) {
  return {std::move(text), Flag::Kind::kRepeated, [&target](const std::string& value) {
            if (value.empty()) return Invalid("the value is empty");
            target.push_back(value);
            return absl::OkStatus();
          }};
}

std::vector<std::string> FilesAt(absl::Span<const std::string> paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (const auto found = runtime::ExpandFolders({path}); found.ok()) {
      files.insert(files.end(), found->begin(), found->end());
    }
  }
  return files;
}

absl::StatusOr<runtime::DataFile> OpenBatches(absl::Span<const std::string> paths, bool shuffle,
                                              const plan::Plan& plan,
                                              const runtime::SessionOptions& options) {
  runtime::DataOptions reading;
  if (shuffle) reading.shuffle_seed = options.seed;
  if (options.job != nullptr) reading.own_rows = runtime::InputRowsOf(plan, options.job->rank());
  return runtime::DataFile::Open(paths, runtime::InputSpecs(plan), reading);
}

FlagGroup DataFlags::Declare() {
  return {"DATA",
          {PathsFlag({"--data", "PATH",
                      "A safetensors file with a tensor for each input, or a folder of them; "
                      "repeatable. Rows run on from file to file. Step k takes global batch k, "
                      "wrapping round"},
                     paths),
           SwitchFlag({"--shuffle", "", "Take the rows in a new order each epoch, by --seed"},
                      shuffle)}};
}

}  // namespace apcc::cli
