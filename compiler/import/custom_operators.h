// Lowers the operators that a program declares itself.
#ifndef APCC_COMPILER_IMPORT_CUSTOM_OPERATORS_H_
#define APCC_COMPILER_IMPORT_CUSTOM_OPERATORS_H_

#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "compiler/import/node_lowering.h"
#include "proto/program.pb.h"

namespace apcc {

// Points into its program.
class CustomOperators {
 public:
  // Fails on a declaration that is wrong whatever its inputs are.
  static absl::StatusOr<CustomOperators> Of(const proto::Program& program);

  bool Has(std::string_view name) const { return ops_.contains(name); }
  // Checks the node's inputs against the op's equation, and against those of its gradients.
  Lowered Lower(std::string_view name, NodeLowering& node) const;

 private:
  absl::StatusOr<mlir::Attribute> GradientOf(const proto::CustomOp& op, int input,
                                             ArrayRef<TensorType> given) const;

  absl::flat_hash_map<std::string, const proto::CustomOp*> ops_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_CUSTOM_OPERATORS_H_
