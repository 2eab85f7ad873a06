// What the function that lowers an operator sees of its node.
// Errors need not say which node they are about; LowerProgram adds that.
#ifndef APCC_COMPILER_IMPORT_NODE_LOWERING_H_
#define APCC_COMPILER_IMPORT_NODE_LOWERING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/attributes.h"
#include "compiler/import/building_blocks.h"
#include "compiler/import/shapes.h"
#include "ir/dialect/builder.h"
#include "support/errors.h"

namespace apcc {

class RandomKeys;

struct NodeLowering {
  Builder& b;
  Attributes attributes;
  // The version of ONNX's operator set that the node follows.
  int opset = 0;
  // Null where the node leaves one out, or where it is a sequence.
  std::vector<Value> inputs;
  // The operator's function returns the first output. It stores any others here.
  std::vector<Value> outputs;
  // The node's input or output that is a sequence of tensors.
  std::optional<std::vector<Value>> sequence;
  // Shared by all nodes of the program.
  RandomKeys* random_keys = nullptr;

  // Null if the node leaves it out.
  Value input(size_t index) const { return index < inputs.size() ? inputs[index] : Value(); }

  // Inputs that must be known at compile time. `what` is the input's name in ONNX.
  absl::StatusOr<HostTensor> Known(size_t index, std::string_view what) const;
  absl::StatusOr<HostTensor> KnownScalar(size_t index, std::string_view what) const;
  absl::StatusOr<int64_t> KnownInt(size_t index, std::string_view what) const;
  // Empty if the node leaves it out.
  absl::StatusOr<Dims> KnownInts(size_t index, std::string_view what) const;
  // As KnownInts, for an input that was an attribute of the same name in earlier opsets. Null if
  // the node has neither.
  absl::StatusOr<std::optional<Dims>> IntsOrAttribute(size_t index, std::string_view what);
  // An input of one element, as a scalar.
  absl::StatusOr<Value> Scalar(size_t index, std::string_view what) const;
  // The attribute `axis`, as a dimension of the first input.
  absl::StatusOr<int64_t> AxisAttribute(int64_t absent);
};

// Lowers Softmax or its like, whose attribute `axis` stood for all the axes from there on until
// opset 13.
Lowered AlongSoftmaxAxis(NodeLowering& node,
                         llvm::function_ref<Value(Value x, int64_t axis)> function);

struct Operator {
  std::string_view name;
  // A letter for each input, checked before `lower` is called. Those after `|` are optional, and
  // `*` repeats the last. T (any), N (number), F (float) and Z (integer) all share one element
  // type. The rest stand alone: A (any), I (integer), B (bool), S (sequence).
  std::string_view inputs;
  Lowered (*lower)(NodeLowering&);
  int max_outputs = 1;
  // Its limits and extras, in Markdown, for docs/operators.md.
  std::string_view note;
  // Before this opset it meant something else, which `lower` does not follow.
  int oldest_opset = 1;
};

// Each family is in the file of its name, and is listed in operator_table.cc.
ArrayRef<Operator> ElementwiseOperators();
ArrayRef<Operator> ActivationOperators();
ArrayRef<Operator> ShapeOperators();
ArrayRef<Operator> SlicingOperators();
ArrayRef<Operator> SequenceOperators();
ArrayRef<Operator> IndexingOperators();
ArrayRef<Operator> ScatterOperators();
ArrayRef<Operator> ReductionOperators();
ArrayRef<Operator> RankingOperators();
ArrayRef<Operator> LossOperators();
ArrayRef<Operator> MatmulOperators();
ArrayRef<Operator> AttentionOperators();
ArrayRef<Operator> ConvolutionOperators();
ArrayRef<Operator> NormalizationOperators();
ArrayRef<Operator> PoolingOperators();
ArrayRef<Operator> RandomOperators();
ArrayRef<Operator> ResizeOperators();

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_NODE_LOWERING_H_
