// States a plan's layout in ONNX's multi-device annotations.
#ifndef APCC_COMPILER_EXPORT_ONNX_ANNOTATIONS_H_
#define APCC_COMPILER_EXPORT_ONNX_ANNOTATIONS_H_

#include "compiler/export/omissions.h"
#include "ir/plan/plan.h"
#include "onnx/onnx_pb.h"

namespace apcc::exporting {

// Replaces any that `model`, the plan's source, has. Inputs, parameters and buffers get a spec
// wherever they are read, and inner values where the job fixes them. ONNX has readers infer the
// rest, and a spec on every value would keep apcc from fusing attention.
void AnnotateModel(const plan::Plan& plan, onnx::ModelProto& model, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_ONNX_ANNOTATIONS_H_
