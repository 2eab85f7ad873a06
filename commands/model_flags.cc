#include "commands/model_flags.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "commands/search_output.h"
#include "compiler/import/model_job.h"
#include "support/errors.h"
#include "support/quantity_text.h"

namespace apcc::cli {

std::vector<FlagGroup> ModelFlags::Declare(std::vector<FlagGroup> own) {
  own.insert(own.begin(),
             {"OPTIONS",
              {RequiredFlag({"MODEL", "", "An ONNX file, or a Program as binary, text or JSON"},
                            model_path_)}});
  for (FlagGroup& group : job_.Declare()) own.push_back(std::move(group));
  own.push_back(
      {"DEBUGGING",
       {SwitchFlag({"--print-ir", "", "Print the IR after each pass, on standard error"},
                   options_.print_ir),
        SwitchFlag({"--time-passes", "", "Print the time of each pass, on standard error"},
                   options_.time_passes)}});
  return own;
}

absl::StatusOr<Problem> ModelFlags::Load(Console& console) const {
  ABSL_ASSIGN_OR_RETURN(proto::Job job, job_.Job());
  ABSL_ASSIGN_OR_RETURN(ImportedModel model, ReadModel(model_path_));
  console.Notes(model.notes);
  std::vector<std::string> notes;
  ABSL_ASSIGN_OR_RETURN(job, JobForModel(model, std::move(job), notes));
  console.Notes(notes);
  if (!job.has_optimizer() && counts_parameters_ && !model.changed_parameters.empty()) {
    console.Warnings({"the counts are those of the file, in which " + model.changed_parameters});
  }
  return Problem{std::move(model.program), std::move(job)};
}

absl::Status ModelFlags::CannotCompile(const absl::Status& cause) const {
  return Within(cause, "cannot compile ", model_path_);
}

absl::StatusOr<Compiled> ModelFlags::CompileModel(Console& console) const {
  ABSL_ASSIGN_OR_RETURN(auto problem, Load(console));
  auto& [program, job] = problem;
  std::optional<SearchResult> search;
  if (job.has_search()) {
    auto progress = [&](const SearchProgress& state) {
      console.Progress(SearchProgressText(state));
    };
    absl::StatusOr<SearchResult> found =
        Search(program, job, {.progress = progress, .compile = options_});
    console.Progress("");
    if (!found.ok()) return CannotCompile(found.status());
    if (!found->refusals.empty()) {
      console.Notes(
          {absl::StrCat("the compiler refused ", Counted(std::ssize(found->refusals), "candidate"),
                        ", such as ", found->refusals.front())});
    }
    if (!found->estimate.fits) return NothingFits(job, *found);
    job = found->plan.message().job();
    search = *std::move(found);
  }
  absl::StatusOr<plan::Plan> plan = search ? search->plan : Compile(program, job, options_);
  if (!plan.ok()) return CannotCompile(plan.status());
  const auto& notes = plan->message().notes();
  console.Notes(std::vector<std::string>(notes.begin(), notes.end()));
  return Compiled{std::move(program), std::move(job), *std::move(plan), std::move(search)};
}

}  // namespace apcc::cli
