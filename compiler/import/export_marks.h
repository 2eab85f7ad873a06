// Reads what apcc.export records in a model's metadata, because ONNX has no place for it.
//
//   apcc.aliases  {"wte.weight": ["lm_head.weight"]}   the other names of a tied parameter
//   apcc.updates  {"average": "average.next"}          the output that is a buffer's next value
//   apcc.frozen   {"parameters": ["wpe.weight"]}       the buffers that are frozen parameters
#ifndef APCC_COMPILER_IMPORT_EXPORT_MARKS_H_
#define APCC_COMPILER_IMPORT_EXPORT_MARKS_H_

#include <map>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "onnx/onnx_pb.h"
#include "proto/program.pb.h"

namespace apcc {

struct ExportMarks {
  std::map<std::string, std::vector<std::string>> aliases;
  std::map<std::string, std::string> updates;
  std::vector<std::string> frozen;
};

// Empty for a file from another exporter.
absl::StatusOr<ExportMarks> ReadExportMarks(const onnx::ModelProto& file);

// An update's output ceases to be an output of the program.
absl::Status ApplyExportMarks(const ExportMarks& marks, proto::Program& program);

// Makes parameters again of the buffers that were frozen ones, and returns their names.
std::vector<std::string> RestoreFrozenParameters(const ExportMarks& marks, proto::Program& program);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_EXPORT_MARKS_H_
