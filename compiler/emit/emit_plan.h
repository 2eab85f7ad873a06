// Writes a module that has been through all passes as a Plan.
#ifndef APCC_COMPILER_EMIT_EMIT_PLAN_H_
#define APCC_COMPILER_EMIT_EMIT_PLAN_H_

#include "absl/types/span.h"
#include "ir/layout/mesh.h"
#include "mlir/IR/BuiltinOps.h"
#include "proto/plan.pb.h"
#include "proto/program.pb.h"

namespace apcc {

// `source` supplies the parameters' aliases and values. The job and the cluster are left unset.
proto::Plan EmitPlan(mlir::ModuleOp module, const proto::Program& source,
                     absl::Span<const Mesh> meshes);

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_EMIT_PLAN_H_
