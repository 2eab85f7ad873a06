// Reads the model that a plan was compiled from, and writes a copy of it.
#ifndef APCC_COMPILER_EXPORT_ONNX_FILES_H_
#define APCC_COMPILER_EXPORT_ONNX_FILES_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/plan/plan.h"
#include "onnx/onnx_pb.h"
#include "proto/plan.pb.h"

namespace apcc::exporting {

// Fails unless the file at `path` is the plan's model, unchanged, and is ONNX.
absl::StatusOr<onnx::ModelProto> ReadSourceModel(const proto::Plan& plan, const std::string& path);

// A copy in the source's folder shares its external data. Elsewhere the data is copied to
// `path`.data, and `model` is changed to name that. Fails if a weight is no longer the plan's.
absl::Status WriteModelCopy(const plan::Plan& plan, onnx::ModelProto& model,
                            const std::string& source_path, const std::string& path);

// Fails if writing `path` would replace one of the model's files.
absl::Status CheckSpares(const std::string& path, absl::Span<const std::string> model_files);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_ONNX_FILES_H_
