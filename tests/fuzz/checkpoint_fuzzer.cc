// A checkpoint's index, beside sound shards.
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "ir/plan/plan_file.h"
#include "runtime/checkpoint/resumption.h"
#include "support/proto_file/proto_file.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {
namespace {

std::string CopyOfCheckpoint() {
  std::string folder = ScratchPath("checkpoint");
  std::filesystem::copy("tests/compatibility/v1/mlp.checkpoint", folder,
                        std::filesystem::copy_options::recursive);
  return folder;
}

// Else the checksum would stop nearly every input.
std::string WithRightChecksum(std::string_view bytes) {
  proto::Checkpoint index;
  if (!ParseProtoFile(bytes, "", checkpoint::kFormatVersion, index).ok()) return std::string(bytes);
  index.clear_checksum();
  index.set_checksum(checkpoint::Checksum(index.SerializeAsString()));
  return index.SerializeAsString();
}

}  // namespace

void Try(std::string_view bytes) {
  static const auto& plan =
      *new plan::Plan(plan::LoadPlan("tests/compatibility/v1/mlp.plan").value());
  static const std::string folder = CopyOfCheckpoint();
  const std::string index_name = absl::StrCat("checkpoint/", checkpoint::kIndexName);
  WriteScratch(index_name, WithRightChecksum(bytes));

  const absl::StatusOr<checkpoint::Checkpoint> opened = checkpoint::Checkpoint::Open(folder);
  if (!Passes(opened)) return;
  Passes(checkpoint::Merge(*opened, ScratchPath("merged"), /*only_trained=*/bytes.size() % 2 == 0));
  const auto resumption = checkpoint::Resumption::Create(plan, folder);
  if (Passes(resumption)) ExercisePlan(plan, {.resumption = &*resumption});
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<apcc::proto::Checkpoint>(data, size, room, seed);
}
