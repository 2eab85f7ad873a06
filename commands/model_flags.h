// From a model's file and the job flags to a plan, as `compile` and `check` both go.
#ifndef APCC_COMMANDS_MODEL_FLAGS_H_
#define APCC_COMMANDS_MODEL_FLAGS_H_

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/console.h"
#include "commands/job_flags.h"
#include "compiler/compile.h"
#include "compiler/search/search.h"

namespace apcc::cli {

struct Problem {
  proto::Program program;
  proto::Job job;
};

struct Compiled {
  proto::Program program;
  proto::Job job;
  plan::Plan plan;
  // If the flags asked for one. `job` is then what it found.
  std::optional<SearchResult> search;
};

class ModelFlags {
 public:
  // MODEL, then the command's `own` groups, then the job's.
  std::vector<FlagGroup> Declare(std::vector<FlagGroup> own);
  // The files that the flags name.
  std::vector<std::string> paths() const { return {model_path_, job_.job_path()}; }
  // As if --auto were given.
  void AlwaysSearch() { job_.AlwaysSearch(); }
  // For a command that counts them.
  void WarnOfChangedParameters() { counts_parameters_ = true; }
  // Prints the importer's notes.
  absl::StatusOr<Problem> Load(Console& console) const;
  // Prints the importer's notes and the compiler's.
  absl::StatusOr<Compiled> CompileModel(Console& console) const;

 private:
  absl::Status CannotCompile(const absl::Status& cause) const;

  std::string model_path_;
  JobFlags job_;
  CompileOptions options_;
  bool counts_parameters_ = false;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_MODEL_FLAGS_H_
