// Keeps what shapes a plan's layouts, and has no form in ONNX, in the model's metadata.
#ifndef APCC_COMPILER_EXPORT_ONNX_METADATA_H_
#define APCC_COMPILER_EXPORT_ONNX_METADATA_H_

#include "compiler/export/omissions.h"
#include "ir/plan/plan.h"
#include "onnx/onnx_pb.h"

namespace apcc::exporting {

// Only apcc reads it, so its settings are omissions too.
void WriteLayoutMetadata(const plan::Plan& plan, onnx::ModelProto& model, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_ONNX_METADATA_H_
