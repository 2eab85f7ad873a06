// The part of `apcc run` behind --save, --save-every and --resume.
#ifndef APCC_COMMANDS_CHECKPOINTING_H_
#define APCC_COMMANDS_CHECKPOINTING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "commands/console.h"
#include "commands/flag.h"
#include "runtime/checkpoint/resumption.h"
#include "runtime/checkpoint/saver.h"
#include "runtime/launch/signals.h"
#include "runtime/session.h"

namespace apcc::cli {

// Its functions are called in this order, by all ranks. Without the flags, they only count steps.
class Checkpointing {
 public:
  FlagGroup Declare();

  // Checks the flags, and points `options` at the checkpoint to resume from, with its seed.
  absl::Status Open(const plan::Plan& plan, bool is_seed_given, bool is_shuffled,
                    runtime::SessionOptions& options);
  // Takes DataFile::Identity, for checkpoints to keep, and compares it with the resumed one's.
  void NoteData(const plan::Plan& plan, std::string identity);
  // Lets go of that checkpoint. Start does so itself.
  void Close(runtime::SessionOptions& options);
  // Takes the folder to save to, and starts the session. From then on, SIGTERM waits for a save.
  absl::StatusOr<runtime::Session> Start(const plan::Plan& plan, runtime::SessionOptions& options,
                                         Console& console);
  // Saves if it is time to, unless rank 0 says that the state `is_in_doubt`. After SIGTERM to any
  // rank, saves at the first step without doubt, and fails with Cancelled.
  absl::Status AfterStep(const runtime::Session& session, bool is_last, bool is_in_doubt);
  // Saves, and gives a line that says so.
  absl::StatusOr<std::string> Finish(const runtime::Session& session);

  bool saves() const { return !save_folder_.empty(); }
  const checkpoint::Position& position() const { return position_; }
  // What becomes of the run's work if it fails now, to follow "the run ends and".
  std::string DescribeWhatIsKept() const;

 private:
  absl::Status Resume(const plan::Plan& plan, bool is_seed_given, runtime::SessionOptions& options);
  // One of the words in checkpointing.cc.
  absl::StatusOr<std::string> AgreeOnCourse(bool is_in_doubt) const;

  std::string save_folder_;
  std::optional<int64_t> save_every_;
  std::string resume_folder_;

  const launch::Job* job_ = nullptr;
  checkpoint::Position position_;
  std::vector<std::string> notes_;
  std::vector<std::string> warnings_;
  // Only until the session has started, since it keeps its files on the disk.
  std::optional<checkpoint::Resumption> resumption_;
  std::optional<checkpoint::Saver> saver_;
  std::optional<launch::DeferredTermination> termination_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_CHECKPOINTING_H_
