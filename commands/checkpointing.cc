#include "commands/checkpointing.h"

#include <algorithm>
#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/quantity_text.h"

namespace apcc::cli {
namespace {

// What the ranks do after a step.
constexpr std::string_view kGoOn;
constexpr std::string_view kStop = "stop";
constexpr std::string_view kDoNotSave = "doubt";

}  // namespace

FlagGroup Checkpointing::Declare() {
  return {"CHECKPOINTS",
          {TextFlag({"--save", "DIR", "Save a checkpoint after the last step, and on SIGTERM"},
                    save_folder_),
           IntegerFlag({"--save-every", "N", "Also save whenever the steps reach a multiple of N"},
                       save_every_, 1),
           TextFlag({"--resume", "DIR", "Go on from a checkpoint, saved on any mesh"},
                    resume_folder_)}};
}

absl::Status Checkpointing::Open(const plan::Plan& plan, bool is_seed_given, bool is_shuffled,
                                 runtime::SessionOptions& options) {
  if (save_every_ && save_folder_.empty()) {
    return Invalid("--save-every needs --save DIR");
  }
  if (!save_folder_.empty() && !plan.message().has_loss()) {
    return Invalid(
        "--save needs a plan that trains; compile it with --optimizer, or use --save-weights");
  }
  job_ = options.job;
  if (!resume_folder_.empty()) ABSL_RETURN_IF_ERROR(Resume(plan, is_seed_given, options));
  if (resumption_ && plan.message().has_loss() && is_shuffled != position_.is_shuffled) {
    warnings_.push_back(absl::StrCat(Quoted(resume_folder_), " was saved ",
                                     is_shuffled ? "without" : "with",
                                     " --shuffle, so this run repeats some rows and skips others"));
  }
  position_.seed = options.seed;
  position_.is_shuffled = is_shuffled;
  if (job_ == nullptr) return absl::OkStatus();
  std::string resumed = "none";
  if (resumption_) {
    resumed = absl::StrCat("a checkpoint after ", Counted(position_.step, "step"),
                           " with the checksum ", resumption_->checkpoint().index().checksum());
  }
  return job_->Agree({{"--save", save_folder_.empty() ? "none" : "a folder"},
                      {"--save-every", save_every_ ? absl::StrCat(*save_every_) : "none"},
                      {"--resume", resumed}});
}

absl::Status Checkpointing::Resume(const plan::Plan& plan, bool is_seed_given,
                                   runtime::SessionOptions& options) {
  ABSL_ASSIGN_OR_RETURN(resumption_, checkpoint::Resumption::Create(plan, resume_folder_));
  position_ = resumption_->position();
  warnings_ = resumption_->warnings();
  notes_ = {absl::StrCat("resuming from ", Quoted(resume_folder_), " at step ", position_.step,
                         options.weights_path.empty() ? "" : ", so --weights is not read")};
  options.resumption = &*resumption_;
  if (!is_seed_given) options.seed = position_.seed;
  if (options.seed != position_.seed) {
    warnings_.push_back(absl::StrCat(Quoted(resume_folder_), " was saved with --seed ",
                                     position_.seed, ", but this run has ", options.seed,
                                     ", so it draws other random numbers; leave --seed out to "
                                     "keep the checkpoint's"));
  }
  return absl::OkStatus();
}

void Checkpointing::NoteData(const plan::Plan& plan, std::string identity) {
  if (plan.message().has_loss() && !position_.data.empty() && position_.data != identity) {
    warnings_.push_back(absl::StrCat(Quoted(resume_folder_), " was saved with other data, ",
                                     position_.data, "; this run has ", identity,
                                     ", and goes on at batch ", position_.batch, " of that"));
  }
  position_.data = std::move(identity);
}

void Checkpointing::Close(runtime::SessionOptions& options) {
  options.resumption = nullptr;
  resumption_.reset();
}

absl::StatusOr<runtime::Session> Checkpointing::Start(const plan::Plan& plan,
                                                      runtime::SessionOptions& options,
                                                      Console& console) {
  if (!save_folder_.empty()) {
    ABSL_ASSIGN_OR_RETURN(saver_, checkpoint::Saver::Create(plan, save_folder_, job_));
    std::error_code ignored;
    if (saver_->has_checkpoint() &&
        !std::filesystem::equivalent(save_folder_, resume_folder_, ignored)) {
      warnings_.push_back(absl::StrCat(Quoted(save_folder_),
                                       " holds a checkpoint, which this run will replace; give it "
                                       "to --resume to go on from it"));
    }
  }
  if (job_ == nullptr || job_->rank() == 0) {
    console.Notes(notes_);
    console.Warnings(warnings_);
  }
  absl::StatusOr<runtime::Session> session = runtime::Session::Create(plan, options);
  Close(options);
  if (saver_ && session.ok()) termination_.emplace();
  return session;
}

absl::Status Checkpointing::AfterStep(const runtime::Session& session, bool is_last,
                                      bool is_in_doubt) {
  ++position_.step;
  ++position_.batch;
  if (!saver_ || is_last) return absl::OkStatus();
  ABSL_ASSIGN_OR_RETURN(const std::string course, AgreeOnCourse(is_in_doubt));
  if (course == kDoNotSave) return absl::OkStatus();
  const bool stops = course == kStop;
  if (stops || (save_every_ && position_.step % *save_every_ == 0)) {
    ABSL_RETURN_IF_ERROR(saver_->Save(session, position_));
  }
  if (!stops) return absl::OkStatus();
  const absl::Status stop = absl::CancelledError(
      absl::StrCat("interrupted by SIGTERM; ", Quoted(save_folder_), " holds the checkpoint after ",
                   Counted(position_.step, "step"), ", for --resume"));
  return job_ == nullptr ? stop : job_->FailAll(stop);
}

absl::StatusOr<std::string> Checkpointing::Finish(const runtime::Session& session) {
  if (!saver_) return "";
  ABSL_RETURN_IF_ERROR(saver_->Save(session, position_));
  return absl::StrCat("Saved the checkpoint after ", Counted(position_.step, "step"), " to ",
                      save_folder_, ".\n");
}

std::string Checkpointing::DescribeWhatIsKept() const {
  if (!saver_ || !saver_->has_checkpoint()) return "saves nothing";
  return absl::StrCat("keeps the last checkpoint in ", Quoted(save_folder_));
}

absl::StatusOr<std::string> Checkpointing::AgreeOnCourse(bool is_in_doubt) const {
  std::vector<std::string> votes = {std::string(termination_->is_requested() ? kStop : kGoOn)};
  if (job_ != nullptr) {
    ABSL_ASSIGN_OR_RETURN(votes, job_->peers.Gather(votes.front()));
  }
  std::string_view course = std::ranges::count(votes, kStop) > 0 ? kStop : kGoOn;
  if (is_in_doubt) course = kDoNotSave;
  if (job_ == nullptr) return std::string(course);
  return job_->peers.Broadcast(course);
}

}  // namespace apcc::cli
