#include "runtime/checkpoint/saver.h"

#include <filesystem>

#include "absl/status/status_macros.h"
#include "absl/strings/str_format.h"
#include "runtime/checkpoint/notes.h"
#include "support/errors.h"
#include "support/file.h"

namespace apcc::checkpoint {

absl::StatusOr<Saver> Saver::Create(const plan::Plan& plan, const std::string& folder,
                                    const launch::Job* job) {
  Saver saver(plan, folder, job);
  if (job == nullptr || job->rank() == 0) {
    ABSL_ASSIGN_OR_RETURN(saver.folder_, Folder::Open(folder));
  }
  const absl::Status status = saver.CheckAllCanWrite();
  if (saver.folder_) saver.folder_->Sweep();
  ABSL_RETURN_IF_ERROR(status);
  return saver;
}

absl::Status Saver::Save(const runtime::Session& session, const Position& position) {
  ReportProgress();
  const absl::Status status = Write(session, position);
  if (folder_) folder_->Sweep();
  return Within(status, "cannot save after ", position.step,
                position.step == 1 ? " step" : " steps");
}

absl::Status Saver::CheckAllCanWrite() const {
  ABSL_ASSIGN_OR_RETURN(const std::string name, Begin(0));
  const absl::Status status = CheckWritable(std::filesystem::path(path_) / name /
                                            ShardName(job_ == nullptr ? 0 : job_->rank()));
  if (absl::IsNotFound(status)) {
    return Invalid(status.message(), "; --save needs a folder that all ranks share");
  }
  ABSL_RETURN_IF_ERROR(status);
  return job_ == nullptr ? absl::OkStatus() : job_->peers.Gather("").status();
}

absl::Status Saver::Write(const runtime::Session& session, const Position& position) {
  ABSL_ASSIGN_OR_RETURN(const std::string name, Begin(position.step));
  ABSL_ASSIGN_OR_RETURN(std::vector<proto::Checkpoint> parts, WriteShards(session, name));
  if (folder_) {
    proto::Checkpoint index = files_.Combine(std::move(parts));
    index.set_step(position.step);
    index.set_next_batch(position.batch);
    index.set_batch_size(BatchSizeOf(plan_));
    index.set_seed(position.seed);
    index.set_shuffled(position.is_shuffled);
    index.set_optimizer(OptimizerOf(plan_));
    index.set_folder(name);
    const std::string shards = std::filesystem::path(path_) / name;
    ABSL_RETURN_IF_ERROR(WriteNote(shards, kDataNoteName, position.data));
    if (const std::optional<double> own = LearningRateOf(plan_); own && position.lr) {
      ABSL_RETURN_IF_ERROR(
          WriteNote(shards, kLrNoteName, absl::StrFormat("%.17g %.17g", *position.lr, *own)));
    }
    ReportProgress();
    ABSL_RETURN_IF_ERROR(folder_->Commit(std::move(index)));
  }
  // No rank may end the job before the checkpoint is complete.
  return job_ == nullptr ? absl::OkStatus() : job_->peers.Broadcast("").status();
}

absl::StatusOr<std::string> Saver::Begin(int64_t step) const {
  std::string name;
  if (folder_) {
    ABSL_ASSIGN_OR_RETURN(name, folder_->Begin(step));
  }
  if (job_ == nullptr) return name;
  return job_->peers.Broadcast(name);
}

absl::StatusOr<std::vector<proto::Checkpoint>> Saver::WriteShards(const runtime::Session& session,
                                                                  const std::string& name) const {
  const auto write = [&](int64_t rank) {
    const auto source = [&](int tensor) -> absl::StatusOr<std::string> {
      ReportProgress();
      ABSL_ASSIGN_OR_RETURN(runtime::Tensor shard, session.ReadShardAt(tensor, rank));
      return std::move(shard.bytes);
    };
    return files_.Write(rank, std::filesystem::path(path_) / name, source);
  };
  std::vector<proto::Checkpoint> parts;
  if (job_ == nullptr) {
    for (int64_t rank = 0; rank < plan_.world_size(); ++rank) {
      ABSL_ASSIGN_OR_RETURN(parts.emplace_back(), write(rank));
    }
    return parts;
  }
  ABSL_ASSIGN_OR_RETURN(const proto::Checkpoint own, write(job_->rank()));
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> all,
                        job_->peers.Gather(own.SerializeAsString()));
  for (const std::string& bytes : all) {
    if (!parts.emplace_back().ParseFromString(bytes) ||
        parts.back().tensors_size() != own.tensors_size()) {
      return absl::InternalError("the ranks did not all save at the same point");
    }
  }
  return parts;
}

void Saver::ReportProgress() const {
  if (job_ != nullptr) job_->ReportProgress("saving a checkpoint");
}

}  // namespace apcc::checkpoint
