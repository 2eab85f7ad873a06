#include "ir/dialect/builder.h"

#include "ir/dialect/scalar_functions.h"

namespace apcc {

SmallVector<int64_t> OtherDims(int64_t rank, ArrayRef<int64_t> dims) {
  SmallVector<int64_t> others;
  for (int64_t d = 0; d < rank; ++d) {
    if (!llvm::is_contained(dims, d)) others.push_back(d);
  }
  return others;
}

SmallVector<int64_t> Pick(ArrayRef<int64_t> values, ArrayRef<int64_t> indices) {
  SmallVector<int64_t> picked;
  for (int64_t index : indices) picked.push_back(values[index]);
  return picked;
}

ProgramOp CreateProgram(mlir::ModuleOp module) {
  auto program = mlir::OpBuilder::atBlockEnd(module.getBody())
                     .create<ProgramOp>(module.getLoc(), mlir::ArrayAttr(), mlir::IntegerAttr());
  program.getRegion().emplaceBlock();
  return program;
}

Value Builder::InferLayout(Computation op) {
  Value result = op->getResult(0);
  const auto sharded =
      llvm::find_if(op->getOperands(), [](Value v) { return FindSharding(TypeOf(v)) != nullptr; });
  if (sharded == op->getOperands().end()) return result;
  const FactorRule rule = op.getFactorRule();
  Assignment assignment(rule);
  for (auto [factors, operand] : llvm::zip(rule.operands, op->getOperands())) {
    if (const Sharding* given = FindSharding(TypeOf(operand))) {
      assignment.Adopt(factors, given->dims);
    }
  }
  result.setType(
      WithSharding(TypeOf(result), assignment.Result(ShardingOf(*sharded).mesh).Reduced()));
  return result;
}

template <typename Op, typename... Arguments>
Value Builder::Infer(Value element_from, ArrayRef<int64_t> shape, Arguments&&... arguments) {
  return InferLayout(Create<Op>(TensorType::get(shape, TypeOf(element_from).getElementType()),
                                std::forward<Arguments>(arguments)...));
}

Value Builder::Input(llvm::StringRef name, TensorType type) { return Create<InputOp>(type, name); }

Value Builder::State(llvm::StringRef role, llvm::StringRef name, TensorType type,
                     std::optional<double> fill) {
  return Create<StateOp>(type, role, name, fill ? ops_.getF64FloatAttr(*fill) : nullptr);
}

void Builder::Output(llvm::StringRef name, Value value) { Create<OutputOp>(name, value); }

Value Builder::Constant(const HostTensor& values) {
  return Constant(Type(values.type, values.shape), values);
}

Value Builder::Constant(TensorType type, const HostTensor& values) {
  const TensorType plain = type.dropEncoding();
  if (values.type == proto::BOOL) {
    // MLIR packs booleans into bits.
    const SmallVector<bool> bits(values.ints.begin(), values.ints.end());
    return Create<ConstantOp>(type, mlir::DenseElementsAttr::get(plain, ArrayRef(bits)));
  }
  const std::string bytes = values.ToBytes();
  return Create<ConstantOp>(
      type, mlir::DenseElementsAttr::getFromRawBuffer(plain, ArrayRef(bytes.data(), bytes.size())));
}

Value Builder::Splat(TensorType type, double value) {
  const ElementType element = ElementTypeOf(type);
  std::string bytes(ByteWidth(element), '\0');
  StoreDouble(element, value, bytes.data());
  return Constant(type, HostTensor::FromBytes(element, {}, bytes));
}

Value Builder::Iota(ElementType element, int64_t size) {
  return Create<IotaOp>(Type(element, {size}));
}

Value Builder::Map(proto::ScalarFunction function, ArrayRef<Value> inputs) {
  TensorType type = TypeOf(inputs.back());
  if (Describe(function).signature == Signature::kCompare) {
    type = WithElementType(type, proto::BOOL);
  }
  return Create<MapOp>(type, function, inputs);
}

Value Builder::Convert(Value input, ElementType element) {
  if (ElementTypeOf(input) == element) return input;
  return Create<MapOp>(WithElementType(TypeOf(input), element), proto::CONVERT, input);
}

Value Builder::Copy(Value input) { return Create<MapOp>(TypeOf(input), proto::CONVERT, input); }

Value Builder::Broadcast(Value input, TensorType like, ArrayRef<int64_t> dims) {
  if (like.getRank() == RankOf(input)) return input;
  const TensorType type = WithElementType(like, ElementTypeOf(input));
  if (const std::optional<HostTensor> splat = SplatValue(input)) return Constant(type, *splat);
  return Create<BroadcastOp>(type, input, dims);
}

Value Builder::Unreduce(Value input, TensorType like, ArrayRef<int64_t> dims) {
  return Broadcast(input, like, OtherDims(like.getRank(), dims));
}

Value Builder::BroadcastTo(Value input, ArrayRef<int64_t> shape) {
  const int64_t added = std::ssize(shape) - RankOf(input);
  SmallVector<int64_t> kept;
  for (auto [d, size] : llvm::enumerate(ShapeOf(input))) {
    if (size == shape[added + d]) kept.push_back(added + d);
  }
  return Broadcast(Reshape(input, Pick(shape, kept)), Type(ElementTypeOf(input), shape), kept);
}

Value Builder::Reshape(Value input, ArrayRef<int64_t> shape) {
  return ShapeOf(input) == shape ? input : Infer<ReshapeOp>(input, shape, input);
}

Value Builder::Reshape(Value input, TensorType type) {
  return TypeOf(input) == type ? input : Create<ReshapeOp>(type, input);
}

Value Builder::Transpose(Value input, ArrayRef<int64_t> order) {
  if (llvm::is_sorted(order)) return input;
  return Infer<TransposeOp>(input, Pick(ShapeOf(input), order), input, order);
}

Value Builder::Slice(Value input, int64_t dim, int64_t start, int64_t size) {
  if (size == ShapeOf(input)[dim]) return input;
  SmallVector<int64_t> shape(ShapeOf(input));
  shape[dim] = size;
  return Infer<SliceOp>(input, shape, input, dim, start);
}

Value Builder::Concat(ArrayRef<Value> inputs, int64_t dim) {
  SmallVector<Value> pieces;
  SmallVector<int64_t> shape(ShapeOf(inputs.front()));
  shape[dim] = 0;
  for (Value input : inputs) {
    shape[dim] += ShapeOf(input)[dim];
    if (ShapeOf(input)[dim] > 0) pieces.push_back(input);
  }
  if (pieces.size() < 2) return pieces.empty() ? inputs.front() : pieces.front();
  return Infer<ConcatOp>(pieces.front(), shape, pieces, dim);
}

Value Builder::Reduce(proto::Reduction kind, Value input, ArrayRef<int64_t> dims) {
  if (dims.empty()) return input;
  return Infer<ReduceOp>(input, Pick(ShapeOf(input), OtherDims(RankOf(input), dims)), kind, input,
                         dims);
}

Value Builder::Mean(Value input, ArrayRef<int64_t> dims) {
  return Div(Reduce(proto::SUM, input, dims),
             static_cast<double>(ElementCount(Pick(ShapeOf(input), dims))));
}

Value Builder::Scan(Value input, int64_t dim, bool reverse, bool exclusive) {
  return Create<ScanOp>(TypeOf(input), input, dim, reverse, exclusive);
}

Value Builder::TopK(Value input, int64_t count, bool smallest) {
  SmallVector<int64_t> shape(ShapeOf(input));
  shape.back() = count;
  return InferLayout(Create<TopKOp>(Type(proto::I64, shape), input, smallest));
}

Value Builder::Einsum(llvm::StringRef equation, Value lhs, Value rhs) {
  const auto [left, rest] = equation.split(',');
  const auto [right, result] = rest.split("->");
  SmallVector<int64_t> shape;
  for (char label : result) {
    shape.push_back(left.contains(label) ? ShapeOf(lhs)[left.find(label)]
                                         : ShapeOf(rhs)[right.find(label)]);
  }
  return Infer<EinsumOp>(lhs, shape, equation, lhs, rhs);
}

Value Builder::Gather(Value table, Value indices, int64_t axis, int64_t batch) {
  SmallVector<int64_t> shape(ShapeOf(table).take_front(axis));
  llvm::append_range(shape, ShapeOf(indices).drop_front(batch));
  llvm::append_range(shape, ShapeOf(table).drop_front(axis + 1));
  return Infer<GatherOp>(table, shape, table, indices, axis, batch);
}

Value Builder::ScatterAdd(Value picks, Value indices, TensorType table, int64_t axis,
                          int64_t batch) {
  return Create<ScatterAddOp>(table, picks, indices, Value(), axis, batch);
}

Value Builder::ScatterMax(Value picks, Value indices, TensorType table, int64_t axis,
                          int64_t batch) {
  return Create<ScatterMaxOp>(table, picks, indices, axis, batch);
}

Value Builder::RoutedMatmul(Value vectors, Value table, Value indices, bool transposed) {
  return Infer<RoutedMatmulOp>(vectors, {ShapeOf(vectors)[0], ShapeOf(table)[transposed ? 1 : 2]},
                               vectors, table, indices, transposed);
}

Value Builder::RowKeys(Value key, ArrayRef<int64_t> rows) {
  Value numbers = Reshape(Iota(proto::I64, ElementCount(rows)), rows);
  return Map(proto::RANDOM, {BroadcastTo(key, rows), numbers});
}

// Keyed by row and then by column, so that no tensor of every element's index is needed.
Value Builder::RandomBits(Value key, ArrayRef<int64_t> shape) {
  if (shape.empty()) return Reshape(RandomBits(key, {1}), shape);
  const int64_t last = std::ssize(shape) - 1;
  const TensorType type = Type(proto::I64, shape);
  return Map(proto::RANDOM, {Unreduce(RowKeys(key, shape.drop_back()), type, last),
                             Broadcast(Iota(proto::I64, shape.back()), type, last)});
}

Value Builder::Dropout(Value input, Value key, double ratio) {
  Value row_keys = RowKeys(key, ShapeOf(input).drop_back());
  return Create<DropoutOp>(TypeOf(input), input, row_keys, Iota(proto::I64, ShapeOf(input).back()),
                           llvm::APFloat(ratio));
}

Value Builder::Softmax(Value input, int64_t dim, bool zero_if_all_hidden) {
  return Create<SoftmaxOp>(TypeOf(input), input, dim, zero_if_all_hidden);
}

Value Builder::LogSumExp(Value input, int64_t dim) {
  return Infer<LogSumExpOp>(input, Pick(ShapeOf(input), OtherDims(RankOf(input), {dim})), input,
                            dim);
}

Value Builder::Normalize(Value input, ArrayRef<int64_t> dims, double epsilon) {
  return Create<NormalizeOp>(TypeOf(input), input, dims, llvm::APFloat(epsilon));
}

Value Builder::StopGradient(Value input) { return Create<StopGradientOp>(TypeOf(input), input); }

Value Builder::Reshard(Value input, TensorType type) {
  if (TypeOf(input) == type) return input;
  // Any rank can make any part of a constant, which is cheaper than moving it.
  if (auto constant = input.getDefiningOp<ConstantOp>()) {
    const Sharding* from = FindSharding(TypeOf(input));
    if (from == nullptr || from->partial.empty()) {
      return Create<ConstantOp>(type, constant.getValue());
    }
  }
  if (input.getDefiningOp<IotaOp>()) return Create<IotaOp>(type);
  if (input.getDefiningOp<MicrobatchOp>()) return Create<MicrobatchOp>(type);
  return Create<ReshardOp>(type, input);
}

}  // namespace apcc
