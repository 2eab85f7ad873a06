// Jobs, as binary, text and JSON, each compiled for one model.

#include "compiler/job/job.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {

void Try(std::string_view bytes) {
  const absl::StatusOr<proto::Job> job = ReadJob(WriteScratch("job", bytes));
  // A path could name any file of this machine.
  if (!Passes(job) || job->cluster().find('/') != std::string::npos) return;
  ExerciseJob(FixedModel(), *job);
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<apcc::proto::Job>(data, size, room, seed);
}
