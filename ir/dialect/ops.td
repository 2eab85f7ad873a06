// The ops that frame a program, move its values between ranks, and order its execution.
include "ir/dialect/computations.td"

// Structure.

def ProgramOp : Apcc_Op<"program", [IsolatedFromAbove, NoRegionArguments, NoTerminator,
                                    SingleBlock]> {
  let summary = "One step of the model";
  let description = [{
    `meshes` are the job's, the default one first. Once the program is split into stages, they are
    the meshes that this stage's ranks are in.
  }];
  let arguments = (ins OptionalAttr<TypedArrayAttrBase<MeshAttr, "meshes">>:$meshes,
                       OptionalAttr<IntAttr>:$arena_bytes);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "(`on` $meshes^)? attr-dict-with-keyword $region";
}

def SectionOp : Apcc_Op<"section"> {
  let summary = "Begins a section. Ops before the first are in `forward`";
  let description = [{
    A `reduction` holds what follows the loop over micro-batches, until it joins the update. Once
    the loop is outlined, `number` names a section in the program's schedule, and `mesh` is the one
    that runs it or receives it.
  }];
  let arguments = (ins KeywordAttr<["startup", "prologue", "forward", "backward", "weight_gradient",
                                    "transfer", "reduction", "update"]>:$kind,
                       OptionalAttr<IntAttr>:$number, OptionalAttr<MeshAttr>:$mesh);
  let builders = [
    OpBuilder<(ins "::llvm::StringRef":$kind), [{ build($_builder, $_state, kind, nullptr, nullptr); }]>,
  ];
  let assemblyFormat = "custom<Keyword>($kind) attr-dict";
}

def InputOp : Apcc_Op<"input"> {
  let summary = "A tensor that each step is given";
  let arguments = (ins StrAttr:$name);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def StateOp : Apcc_Op<"state"> {
  let summary = "A tensor that lasts from step to step, as it is when the step begins";
  let description = [{Parameters and buffers start from the model's values, the rest from `fill`.}];
  let arguments = (ins
      KeywordAttr<["parameter", "buffer", "optimizer_state", "hyperparameter"]>:$role,
      StrAttr:$name, OptionalAttr<F64Attr>:$fill);
  let results = (outs Tensor:$result);
  let assemblyFormat = "custom<Keyword>($role) $name attr-dict `:` type($result)";
}

def OutputOp : Apcc_Op<"output"> {
  let summary = "A tensor that each step gives";
  let description = [{A `statistic` is as Tensor.statistic in proto/plan.proto.}];
  let arguments = (ins StrAttr:$name, Tensor:$value, UnitAttr:$loss, UnitAttr:$statistic);
  let assemblyFormat = "$name $value attr-dict `:` type($value)";
}

def GradientOp : Apcc_Op<"gradient", [SameTypeOperands]> {
  let summary = "Names the loss's gradient with respect to a parameter";
  let arguments = (ins Tensor:$parameter, Tensor:$value);
  let assemblyFormat = "$parameter `=` $value attr-dict `:` type($value)";
}

def AssignOp : Apcc_Op<"assign", [SameTypeOperands]> {
  let summary = "A state's value in the next step. Nothing after it reads the state";
  let arguments = (ins Tensor:$state, Tensor:$value);
  let assemblyFormat = "$state `=` $value attr-dict `:` type($value)";
  let hasVerifier = 1;
}

// Micro-batches.

def MicrobatchOp : Apcc_Op<"microbatch", [Pure]> {
  let summary = "The number of the micro-batch, as an i64 scalar. What depends on it is in the loop";
  let results = (outs Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def AccumulatorOp : Apcc_Op<"accumulator", [AllTypesMatch<["start", "result"]>]> {
  let summary = "Memory that the loop accumulates in. It is filled with a splat once a step";
  let arguments = (ins Tensor:$start);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
}

def CarryOp : Apcc_Op<"carry", [AllTypesMatch<["accumulator", "value", "result"]>]> {
  let summary = "An accumulator's value for the next micro-batch. The result is the last one's";
  let arguments = (ins Tensor:$accumulator, Tensor:$value);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$accumulator `=` $value attr-dict `:` type($result)";
}

// Distribution.

def ConstraintOp : Apcc_Op<"constraint", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "The user's word on a value's layout. Completion consumes it";
  let description = [{`pattern` is the one that matched the value's name, if one did.}];
  let arguments = (ins Tensor:$input, MeshAttr:$mesh, StrAttr:$spec,
                       OptionalAttr<StrAttr>:$pattern);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$input `(` qualified($mesh) `,` $spec `)` attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def ReshardOp : Apcc_Op<"reshard", [Pure]> {
  let summary = "The same tensor in another layout, or on another mesh";
  let arguments = (ins Tensor:$input);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def WorkingCopyOp : Apcc_Op<"working_copy", [Pure]> {
  let summary = "A parameter in the type and the layout in which a mesh computes with it";
  let description = [{
    `layer` numbers the parameters that travel together, and `zero` is their ZeRO stage. The
    gradient is reduced in `gradient_type`.
  }];
  let arguments = (ins Tensor:$parameter, IntAttr:$layer, IntAttr:$zero,
                       ProtoEnumAttr<"ElementType">:$gradient_type);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$parameter attr-dict `:` type($parameter) `->` type($result)";
}

def ReblockOp : Apcc_Op<"reblock", [Pure]> {
  let summary = "Copies blocks within a rank, as Reblock in proto/plan.proto";
  let description = [{
    `split` puts a shard into the order of its blocks under `other`, for a collective to send, and
    `concat` undoes that. `slice` keeps only the rank's shard under `other`.
  }];
  let arguments = (ins KeywordAttr<["slice", "split", "concat"]>:$kind, Tensor:$input,
                       ShardingAttr:$other);
  let results = (outs Tensor:$result);
  let assemblyFormat = [{
    custom<Keyword>($kind) $input `by` `(` qualified($other) `)` attr-dict
    `:` type($input) `->` type($result)
  }];
}

def CollectiveOp : Apcc_Op<"collective"> {
  let summary = "Communication, as Collective in proto/plan.proto";
  let description = [{
    The types say which axes take part. A `broadcast` fills its operands in place and has no
    results. In a stage that only sends or only receives, `send_recv` lacks its result or its
    operand, and `remote` is the layout at the other end. A `permute` with a `shift` rotates the
    chunks of dimension `dim` by that many ranks.
  }];
  let arguments = (ins ProtoEnumAttr<"CollectiveKind">:$kind, Variadic<Tensor>:$inputs,
                       OptionalAttr<ShardingAttr>:$remote, OptionalAttr<IntAttr>:$channel,
                       OptionalAttr<IntAttr>:$dim, OptionalAttr<IntAttr>:$shift);
  let builders = [
    OpBuilder<(ins "::mlir::TypeRange":$types, "::apcc::proto::CollectiveKind":$kind,
                   "::mlir::ValueRange":$inputs), [{
      build($_builder, $_state, types, kind, inputs, nullptr, nullptr, nullptr, nullptr);
    }]>,
  ];
  let results = (outs Variadic<Tensor>:$outputs);
  let assemblyFormat = [{
    custom<CollectiveKind>($kind) `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    unsigned getMoveCount() { return std::max(getInputs().size(), getOutputs().size()); }
    const Sharding& getFrom(unsigned move);
    const Sharding& getTo(unsigned move);
    // The axes along which data moves, on the sending mesh.
    Axes getAxes();
  }];
  let hasVerifier = 1;
}

// Execution.

def FusionOp : Apcc_Op<"fusion", [Pure, IsolatedFromAbove, SingleBlock]> {
  let summary = "Maps and reductions that run as one kernel";
  let arguments = (ins Variadic<Tensor>:$inputs);
  let results = (outs Variadic<Tensor>:$outputs);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs) $region";
  let hasVerifier = 1;
}

def AttentionBackwardOp : Apcc_Op<"attention_backward", [Pure]> {
  let summary = "Several `attention_gradient`s of the same operands, as one kernel";
  let arguments = (ins AttentionAttr:$spec, Variadic<Tensor>:$inputs, DenseI64ArrayAttr:$of);
  let results = (outs Variadic<Tensor>:$outputs);
  let assemblyFormat = [{
    `of` $of qualified($spec) `(` $inputs `)` attr-dict `:` functional-type($inputs, $outputs)
  }];
}

def YieldOp : Apcc_Op<"yield", [Pure, Terminator, HasParent<"FusionOp">]> {
  let summary = "A fusion's results";
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def AwaitOp : Apcc_Op<"await"> {
  let summary = "Has compute wait for values from other streams, which frees what made them";
  let arguments = (ins Variadic<Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def WaitOp : Apcc_Op<"wait"> {
  let summary = "Holds up its stream until the op whose `apcc.signal` is `event` has finished";
  let description = [{`lag`, and the event -1, are as in Wait of proto/plan.proto.}];
  let arguments = (ins IntAttr:$event, DefaultValuedAttr<IntAttr, "0">:$lag);
  let assemblyFormat = "$event attr-dict";
}
