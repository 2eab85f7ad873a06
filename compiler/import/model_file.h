// Reads a model: an ONNX file, or a Program as binary, text or JSON.
//
//   ABSL_ASSIGN_OR_RETURN(ImportedModel model, ReadModel("gpt2.onnx"));
//   if (training && !model.training_obstacle.empty()) {
//     return absl::InvalidArgumentError(model.training_obstacle);
//   }
#ifndef APCC_COMPILER_IMPORT_MODEL_FILE_H_
#define APCC_COMPILER_IMPORT_MODEL_FILE_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/program.pb.h"

namespace apcc {

inline constexpr int kProgramFormatVersion = 1;

struct ImportedModel {
  // Weights stay in their files, as FileRanges with absolute paths.
  proto::Program program;
  // What the user should know about how the file was understood.
  std::vector<std::string> notes;
  // Not empty if training the program would not be training the model that was exported. It is a
  // whole error message. Inference and estimates are unaffected.
  std::string training_obstacle;
};

// Operators are not checked here, but by LowerProgram.
absl::StatusOr<ImportedModel> ReadModel(const std::string& path);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_MODEL_FILE_H_
