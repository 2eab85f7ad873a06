// Turns ONNX's multi-device annotations into a job's meshes, shardings and stages.
#ifndef APCC_COMPILER_IMPORT_ONNX_LAYOUT_H_
#define APCC_COMPILER_IMPORT_ONNX_LAYOUT_H_

#include "absl/status/status.h"
#include "compiler/import/model_file.h"
#include "compiler/import/onnx_tensor.h"
#include "onnx/onnx_pb.h"

namespace apcc {

// Sets `imported.layout`, and adds to its notes. `model` is `file` with its functions inlined, and
// `imported.program` is its conversion.
absl::Status ReadOnnxLayout(const onnx::ModelProto& model, const OnnxFile& file,
                            ImportedModel& imported);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ONNX_LAYOUT_H_
