// The ops of the global program. Each family's rules are in the *_ops.cc file of its name.
#ifndef APCC_COMPUTATIONS_TD
#define APCC_COMPUTATIONS_TD

include "ir/dialect/base.td"

// Elementwise.

def ConstantOp : Computation_Op<"constant", ""> {
  let summary = "Known values. A splat takes no memory";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "$value attr-dict `->` type($result)";
}

def IotaOp : Computation_Op<"iota", ""> {
  let summary = "The vector 0, 1, 2...";
  let assemblyFormat = "attr-dict `:` type($result)";
}

def MapOp : Computation_Op<"map", "custom<Function>($function) $inputs",
                           ["passesPartialSums", "getOtherFlops"]> {
  let summary = "A scalar function, applied to tensors of one shape";
  let arguments = (ins ProtoEnumAttr<"ScalarFunction">:$function, Variadic<Tensor>:$inputs);
}

def SumOp : Composite_Op<"sum", "$inputs"> {
  let summary = "The sum of several tensors, in any order";
  let description = [{Partitioning adds the partial terms first, so that they are reduced once.}];
  let arguments = (ins Variadic<Tensor>:$inputs);
}

// Movement.

def BroadcastOp : Computation_Op<"broadcast", "$input `dims` $dims"> {
  let summary = "Repeats a tensor along new dimensions";
  let description = [{The input's dimension i is the result's `dims[i]`, which ascend.}];
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$dims);
}

def ReshapeOp : Computation_Op<"reshape", "$input", ["passesPartialSums"]> {
  let summary = "The same elements in the same order";
  let arguments = (ins Tensor:$input);
}

def TransposeOp : Computation_Op<"transpose", "$input `order` $order", ["passesPartialSums"]> {
  let summary = "The result's dimension i is the input's `order[i]`";
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$order);
}

def SliceOp : Computation_Op<"slice", "$input `dim` $dim `from` $start", ["passesPartialSums"]> {
  let summary = "A consecutive part of one dimension, as long as the result says";
  let arguments = (ins Tensor:$input, IntAttr:$dim, IntAttr:$start);
}

def ConcatOp : Computation_Op<"concat", "$inputs `dim` $dim", ["differentiateEach"]> {
  let summary = "Joins tensors along one dimension. With splats, it pads";
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$dim);
  let extraClassDeclaration = [{
    // Where each operand begins along `dim`, and then where the last one ends.
    SmallVector<int64_t> getBounds();
  }];
}

// Reduction.

def ReduceOp : Computation_Op<"reduce", "custom<Reduction>($kind) $input `dims` $dims",
                              ["passesPartialSums", "getOtherFlops"]> {
  let summary = "Removes `dims`, which ascend";
  let description = [{
    Inside a fusion, `along_row` says that `dims` are the kernel's row, so that later ops of the
    fusion can read the result.
  }];
  let arguments = (ins ProtoEnumAttr<"Reduction">:$kind, Tensor:$input, DenseI64ArrayAttr:$dims,
                       UnitAttr:$along_row);
}

def TotalOp : Computation_Op<"total", "custom<Reduction>($kind) $input `of` $count",
                             ["passesPartialSums"]> {
  let summary = "The reduction of a value over `count` micro-batches. It exists after the loop";
  let arguments = (ins ProtoEnumAttr<"Reduction">:$kind, Tensor:$input, IntAttr:$count);
}

def ScanOp : Computation_Op<"scan", "$input `dim` $dim", ["getOtherFlops"]> {
  let summary = "Running sums";
  let arguments = (ins Tensor:$input, IntAttr:$dim, UnitAttr:$reverse, UnitAttr:$exclusive);
}

def TopKOp : Computation_Op<"top_k", "$input"> {
  let summary = "The places of the largest elements of each row, as TopK in proto/plan.proto";
  let arguments = (ins Tensor:$input, UnitAttr:$smallest);
}

// Einsum.

def EinsumOp : Computation_Op<"einsum",
    "$equation $lhs `,` $rhs (`plus` $addend^)?", ["getMatmulFlops"]> {
  let summary = "A contraction of two tensors, as in \"bmk,kn->bmn\"";
  let description = [{
    Each label is in at least two of the three terms, and once in each.

    Only fusion gives it an epilogue. Each rank then adds its shard of `addend`, which has the
    result's elements in any shape, and with `relu` takes the maximum of that and 0.
  }];
  let arguments = (ins StrAttr:$equation, Tensor:$lhs, Tensor:$rhs, Optional<Tensor>:$addend,
                       UnitAttr:$relu);
  let builders = [
    OpBuilder<(ins "::mlir::Type":$type, "::llvm::StringRef":$equation, "::mlir::Value":$lhs,
                   "::mlir::Value":$rhs), [{
      build($_builder, $_state, type, equation, lhs, rhs, ::mlir::Value(), false);
    }]>,
  ];
  let extraClassDeclaration = [{
    // The labels of the left operand, the right operand and the result.
    std::array<llvm::StringRef, 3> getTerms();
  }];
}

// Indexing.

def GatherOp : Computation_Op<"gather", "$table `[` $indices `]` `axis` $axis `batch` $batch"> {
  let summary = "Replaces the table's dimension `axis` by the rows that `indices` name";
  let description = [{
    Table and indices share their first `batch` dimensions. The result's shape is
    table[:axis] + indices[batch:] + table[axis+1:]. An index outside the table is an error.
  }];
  let arguments = (ins Tensor:$table, Tensor:$indices, IntAttr:$axis, IntAttr:$batch);
}

def ScatterAddOp : Computation_Op<"scatter_add",
    "$picks `[` $indices `]` (`onto` $base^)? `axis` $axis `batch` $batch", ["passesPartialSums"]> {
  let summary = "The transpose of a gather: adds each pick to its row of a table of zeros";
  let description = [{After partitioning, `base` may stand in for the zeros.}];
  let arguments = (ins Tensor:$picks, Tensor:$indices, Optional<Tensor>:$base, IntAttr:$axis,
                       IntAttr:$batch);
}

def ScatterMaxOp : Computation_Op<"scatter_max",
                                  "$picks `[` $indices `]` `axis` $axis `batch` $batch"> {
  let summary = "As scatter_add, but each row of the table is the maximum of its picks";
  let arguments = (ins Tensor:$picks, Tensor:$indices, IntAttr:$axis, IntAttr:$batch);
}

// Windows.

def WindowOp : Computation_Op<"window", "custom<Window>($kind) $inputs",
                              ["getMatmulFlops", "getOtherFlops"]> {
  let summary = "A convolution or a pool, as WindowKind in proto/scalar.proto";
  let description = [{
    The arrays hold a WindowAxis for each of the last dimensions. Along the axes in `halos`, the
    operands that are opposite the result hold each rank's stretch, as Window in proto/plan.proto.
  }];
  let arguments = (ins ProtoEnumAttr<"WindowKind">:$kind, Variadic<Tensor>:$inputs,
                       DenseI64ArrayAttr:$image, DenseI64ArrayAttr:$windows, DenseI64ArrayAttr:$size,
                       DenseI64ArrayAttr:$stride, DenseI64ArrayAttr:$dilation, DenseI64ArrayAttr:$pad,
                       OptionalAttr<DenseI64ArrayAttr>:$halos);
  let extraClassDeclaration = [{
    SmallVector<WindowAxis> getAxes();
    bool hasHalo(int64_t axis);
    // The operands that a halo extends: the image, or what the image is made from.
    llvm::MutableArrayRef<mlir::OpOperand> getOppositeOperands();
  }];
}

// The caller's own.

def CustomOp : Computation_Op<"custom", "qualified($spec) `(` $inputs `)`", ["getOtherFlops"]> {
  let summary = "An op that the program declares, and whose kernel the caller supplies";
  let arguments = (ins CustomAttr:$spec, Variadic<Tensor>:$inputs);
}

// Recognized. No importer makes these, so the oracle checks them against what the model spelled out.

def AttentionOp : Computation_Op<"attention", "qualified($spec) `(` $inputs `)`", ["getMatmulFlops"]> {
  let summary = "dropout(softmax(scores)) times the values, without ever holding all the scores";
  let arguments = (ins AttentionAttr:$spec, Variadic<Tensor>:$inputs);
}

def AttentionGradientOp : Computation_Op<"attention_gradient", "`of` $of qualified($spec) `(` $inputs `)`",
                                         ["getMatmulFlops"]> {
  let summary = "The gradient of an attention's input. That of its result is the last operand";
  let arguments = (ins AttentionAttr:$spec, Variadic<Tensor>:$inputs, IntAttr:$of);
}

def RoutedMatmulOp : Computation_Op<"routed_matmul", "$vectors `,` $table `[` $indices `]`",
                                    ["getMatmulFlops"]> {
  let summary = "Multiplies each of vectors [n, k] by the matrix of table [rows, k, m] that it names";
  let description = [{
    This is a mixture's layer of experts. A `transposed` table is [rows, m, k]. A rank that has some
    of the rows multiplies only the vectors that name them.
  }];
  let arguments = (ins Tensor:$vectors, Tensor:$table, Tensor:$indices, UnitAttr:$transposed);
}

def RoutedOuterOp : Computation_Op<"routed_outer", "$lhs `,` $rhs `[` $indices `]`",
                                   ["getMatmulFlops"]> {
  let summary = "Adds the outer product of each pair of vectors to the matrix that it names";
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, Tensor:$indices);
}

// Composite. Each can be split along the dimensions that it reduces, through its decomposition.

def SoftmaxOp : Composite_Op<"softmax", "$input `dim` $dim"> {
  let summary = "exp(x) / sum(exp(x))";
  let description = [{With `zero_if_all_hidden`, a row of -infinity gives zeros, not NaN.}];
  let arguments = (ins Tensor:$input, IntAttr:$dim, UnitAttr:$zero_if_all_hidden);
}

def LogSumExpOp : Composite_Op<"log_sum_exp", "$input `dim` $dim"> {
  let summary = "log(sum(exp(x))), without `dim`. Cross entropy is this minus a gather";
  let arguments = (ins Tensor:$input, IntAttr:$dim);
}

def NormalizeOp : Composite_Op<"normalize", "$input `dims` $dims `epsilon` $epsilon"> {
  let summary = "(x - mean) / sqrt(variance + epsilon), over `dims`";
  let arguments = (ins Tensor:$input, DenseI64ArrayAttr:$dims, F64Attr:$epsilon);
}

def DropoutOp : Composite_Op<"dropout", "$input `keys` $row_keys `,` $columns `ratio` $ratio"> {
  let summary = "Zeroes the elements that IsDropped, and divides the others by 1 - ratio";
  let description = [{
    `row_keys` has the input's shape without its last dimension, along which `columns` counts.
  }];
  let arguments = (ins Tensor:$input, Tensor:$row_keys, Tensor:$columns, F64Attr:$ratio);
}

def StopGradientOp : Composite_Op<"stop_gradient", "$input"> {
  let summary = "The input, with no gradient";
  let arguments = (ins Tensor:$input);
}

def ByModeOp : Composite_Op<"by_mode", "$training `or` $evaluation"> {
  let summary = "The first input in training, and the second in evaluation";
  let arguments = (ins Tensor:$training, Tensor:$evaluation);
}

#endif  // APCC_COMPUTATIONS_TD
