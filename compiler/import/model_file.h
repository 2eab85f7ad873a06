// Reads a model: an ONNX file, or a Program as binary, text or JSON.
//
//   ABSL_ASSIGN_OR_RETURN(ImportedModel model, ReadModel("gpt2.onnx"));
//   if (job.has_optimizer()) ABSL_RETURN_IF_ERROR(CheckTrainable(model, job));
#ifndef APCC_COMPILER_IMPORT_MODEL_FILE_H_
#define APCC_COMPILER_IMPORT_MODEL_FILE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

inline constexpr int kProgramFormatVersion = 1;

struct ImportedModel {
  // Weights stay in their files, as FileRanges with absolute paths.
  proto::Program program;
  // The parameters that were exported with requires_grad=False. A training job must freeze them.
  std::vector<std::string> frozen;
  // The meshes and annotations that the file itself holds, if any.
  proto::Job layout;
  // What the user should know about how the file was understood.
  std::vector<std::string> notes;
  // Not empty if the exporter changed the parameters, so that counts of them are not the model's.
  std::string changed_parameters;
  // Not empty if training the program would not be training the model that was exported. It is a
  // whole error message. Inference and estimates are unaffected.
  std::string training_obstacle;
  // What the user should know as well before training it.
  std::vector<std::string> training_notes;

  // The parts of the obstacle, so that a job can allow some.
  enum class Loss : uint8_t { kOther, kBufferUpdate, kUnusedInput };
  struct Problem {
    Loss loss = Loss::kOther;
    std::string text;
    // For kUnusedInput.
    std::string input;
  };
  std::vector<Problem> problems;
  std::string path;
};

// Operators are not checked here, but by LowerProgram.
absl::StatusOr<ImportedModel> ReadModel(const std::string& path);

// Fails with what is left of the model's training obstacle, once the job has allowed what it
// allows.
absl::Status CheckTrainable(const ImportedModel& model, const proto::Job& job);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_MODEL_FILE_H_
