// The passes, in the order in which a compilation runs them. tests/lit has examples of each.
include "mlir/Pass/PassBase.td"

class ProgramPass<string name> : Pass<"apcc-" # name, "::apcc::ProgramOp">;

def ClusterOption : Option<"cluster", "cluster", "std::string", [{"cpu"}],
                           "What reshards are priced on: a preset, or a Cluster as a text proto">;

def JobOption : Option<"job", "job", "std::string", "",
                       "A Job as a text proto, of which the pass reads its own settings">;

def SimplifyPass : ProgramPass<"simplify"> {
  let summary = "Folds constants, merges movement ops, and removes repeated and unused work";
  let description = [{
    Runs on a global program, with or without shardings. Only small results are folded, so a causal
    mask stays the ops that make it. Transposes fold into einsums. Annotated ops are left alone.
  }];
}

def RecognizePass : ProgramPass<"recognize"> {
  let summary = "Makes one op of each attention, and of each matmul by gathered matrices";
  let description = [{
    Expects a simplified program without shardings. A mask becomes the comparisons and vectors that
    it is made of. A remark names each attention that stays decomposed, or that reads a dense mask.
  }];
  let options = [
    Option<"attention", "attention", "bool", "true", "If false, attention stays as it is">,
    Option<"routing", "routing", "bool", "true", "If false, gathered matrices stay as they are">,
  ];
}

def PrecisionPass : ProgramPass<"precision"> {
  let summary = "Computes in 16 bits, and gives trained parameters f32 masters";
  let description = [{
    Expects the forward program, without shardings. A trained parameter ends as an f32 `state`. Its
    readers all read either that, or one `map convert` behind its constraints. A frozen parameter
    that would be converted is retyped instead. Inputs, outputs and buffers keep their types.

    With the job's `precision`, products take 16-bit operands, and an activation is rounded where
    it must pass through memory. Maps and reductions in between stay in f32, as does all that
    follows the last product. A model that has 16-bit products of its own keeps its types, but for
    its softmaxes and norms, which work in f32.
  }];
  let options = [JobOption];
}

def MicrobatchPass : ProgramPass<"microbatch"> {
  let summary = "Rewrites the program for one micro-batch";
  let description = [{
    Expects a forward program without shardings. An input that has the batch is stacked, and read at
    `apcc.microbatch`. No output depends on the micro-batch but through a `total`, and the loss is
    one. Nor does an assignment, but that of a batch norm that takes its own statistics. What reads
    only inputs may stay whole. Fails on a program that couples examples.
  }];
  let options = [JobOption];
}

def CompletePass : ProgramPass<"complete"> {
  let summary = "Gives every value a mesh and a sharding";
  let description = [{
    Consumes constraints and op annotations. Afterwards each op's operands have the layouts that one
    assignment of its factors demands, with a `reshard` wherever the producer's layout differs. A
    value is resharded once for all uses that want the same layout. No value is partial yet.
  }];
  let options = [
    ClusterOption,
    Option<"sequence_parallel", "sequence-parallel", "std::string", "",
           "A tensor-parallel axis that splits the sequence wherever it splits nothing else">,
    Option<"explain", "explain", "bool", "false",
           "Leaves each layout's causes on the program, as completion/explanation.h describes">,
    JobOption,
  ];
}

def PlaceStagesPass : ProgramPass<"place-stages"> {
  let summary = "Gives each stage of a pipeline a mesh of its own, and its ops";
  let description = [{
    Expects a completed forward pass. With a pipeline axis, that lies on the first stage's mesh, and
    each op moves to its stage's in the same layout. Inputs, masks and views of parameters are
    repeated in each stage that reads them. Anything else comes by one `reshard` from its producer.

    With several meshes and micro-batches, each further visit of a mesh gets a mesh of its own. In
    both cases `meshes` then lists the stages, and a micro-batch flows only from earlier to later.
  }];
  let options = [JobOption, ClusterOption];
}

def ShardWeightsPass : ProgramPass<"shard-weights"> {
  let summary = "Gives each parameter the layout in which it is stored";
  let description = [{
    Expects a completed forward pass. ZeRO's axes are nested innermost in one factor of a parameter.
    Ops read a `working_copy` wherever they need another layout, type or mesh than the stored one.
  }];
  let options = [JobOption, Option<"node_size", "node-size", "int64_t", "1", "The ranks in a node">];
}

def EvaluationPass : ProgramPass<"evaluation"> {
  let summary = "Turns the forward pass of training into that of evaluation";
  let description = [{
    Runs on a copy of the program after `shard-weights`, so parameters are stored as in training.
    Removes `dropout`, an attention's dropout, scaled random masks and all assignments, and takes
    each `by_mode`'s second input. A remark names what still draws random numbers.
  }];
}

def AutodiffPass : ProgramPass<"autodiff"> {
  let summary = "Appends the backward section";
  let description = [{
    Expects one output marked `loss`. Adds a `gradient` op for each parameter that the loss depends
    on, in the order in which the gradients become ready. A gradient has its value's layout.
    Assignments move to the end, since gradients read the state as it was.
  }];
  let options = [JobOption];
}

def OptimizerPass : ProgramPass<"optimizer"> {
  let summary = "Replaces `gradient` ops by the update section";
  let description = [{
    The formulas are torch.optim's. State has its parameter's layout. Rates and Adam's counts are
    vectors of each mesh, which the parameters' kernels read through views. Only clipping, loss
    scaling and ZeRO reduce the gradients' norm; else it is a `statistic` that stays partial.
  }];
  let options = [JobOption];
}

def DecomposePass : ProgramPass<"decompose"> {
  let summary = "Rewrites composites as primitives, except `sum`";
}

def PartitionPass : ProgramPass<"partition"> {
  let summary = "Makes every op right when each rank runs it on its own shards";
  let description = [{
    Expects a completed program of primitives and sums. An op that splits a summed or maxed factor
    gets a partial result. Partial sums pass through linear ops and add to each other, so that they
    are reduced once; any other use gets a `reshard` first. So does an operand whose layout does not
    suit its op, whichever pass made it.
  }];
}

def RecomputePass : ProgramPass<"recompute"> {
  let summary = "Repeats parts of the forward pass in the backward section, to keep less";
  let description = [{
    Expects a partitioned program. Clones come just before the first gradient op that needs them.
    Values from another mesh, `top_k` results and all-reduced statistics are always kept.
  }];
  let options = [JobOption];
}

def GatherWeightsPass : ProgramPass<"gather-weights"> {
  let summary = "Replaces each `working_copy` by a cast and a gather, ahead of the layer's uses";
  let description = [{
    Expects a partitioned program. At ZeRO 3 a parameter is gathered for each visit to its layer, so
    its release waits for no gradient. No later pass merges equal ops, so the gathers stay apart.
  }];
  let options = [JobOption];
}

def MoveCastsPass : ProgramPass<"move-casts"> {
  let summary = "Moves a cast across a `reshard`, so that the narrower type travels";
  let description = [{
    Expects a partitioned program. Nothing crosses a reduction, which would round otherwise, so every
    value keeps its bits.
  }];
}

def LoopPass : ProgramPass<"loop"> {
  let summary = "Moves what runs once a step out of the loop over micro-batches";
  let description = [{
    Expects a partitioned program. What the loop needs once goes to the prologue, and what follows a
    `total` to a `reduction` section. Each `total` becomes an accumulator. For a schedule that wants
    them apart, the weights' gradients get a section of their own.
  }];
  let options = [JobOption];
}

def HaloPass : ProgramPass<"halo"> {
  let summary = "Brings each `window` op the rows of other ranks that its own windows touch";
  let description = [{Expects a partitioned program. Only those rows move, by `permute`.}];
}

def ReshardPass : ProgramPass<"reshard"> {
  let summary = "Replaces each `reshard` by its cheapest path of collectives and local copies";
  let options = [ClusterOption];
}

def MergeAttentionPass : ProgramPass<"merge-attention"> {
  let summary = "Puts an attention's gradients into one `attention_backward`";
  let description = [{They then share the work of computing the scores again.}];
}

def BucketPass : ProgramPass<"bucket"> {
  let summary = "Merges the collectives of weights and gradients";
  let description = [{
    ZeRO's go by layer. Other all-reduces that only the update waits for go by size. A bucket starts
    when its last tensor is ready, and is marked `apcc.background`.
  }];
  let options = [Option<"bytes", "bytes", "int64_t", "25 << 20", "The size that closes a bucket">];
}

def CoalescePass : ProgramPass<"coalesce"> {
  let summary = "Merges neighbouring collectives whose time is mostly latency";
  let description = [{
    Two merge if no matmul lies between them and the second does not depend on the first. What does
    depend on the first moves behind both. Buckets are left alone.
  }];
  let options = [ClusterOption];
}

def OverlapMatmulsPass : ProgramPass<"overlap-matmuls"> {
  let summary = "Cuts a matmul and its all-gather or reduce-scatter into pieces that overlap";
  let description = [{
    Only where no other matmul hides the collective, and where the cluster's prices of the smaller
    kernels, the further latencies and the copies leave a gain. No summed dimension is cut.
  }];
  let options = [ClusterOption];
}

def RematerializePass : ProgramPass<"rematerialize"> {
  let summary = "Repeats cheap elementwise work in the backward section instead of storing it";
  let description = [{
    A chain of maps that reads at most one full-size tensor costs no more memory traffic to compute
    again than to read. So a GELU keeps its input, not five intermediate values.
  }];
}

def ResolveViewsPass : ProgramPass<"resolve-views"> {
  let summary = "Inserts a copy wherever a kernel cannot read its operand through strides";
  let description = [{
    Broadcast, reshape, transpose and slice are views, and move no data. Afterwards every view has
    strides that its consumer accepts.
  }];
}

def FusePass : ProgramPass<"fuse"> {
  let summary = "Puts every map and reduce into a `fusion`";
  let description = [{
    Expects resolved views. A fusion spans one index space of rows and columns, within one section.
    It can reduce a row and use the result, as softmax and the norms do, and can accumulate outputs
    over any other dimensions.

    A fusion that would only add a bias or a matrix to a product that nothing else reads, and
    perhaps take the maximum with 0, becomes that `einsum`'s epilogue instead. A bias that is part
    of a larger fusion costs nothing there, and stays.
  }];
  let options = [Option<"merge", "merge", "bool", "true", "If false, each op is a fusion by itself">];
}

def StartupPass : ProgramPass<"startup"> {
  let summary = "Adds the start-up section";
  let description = [{
    A parameter or buffer that several ranks hold is broadcast, so that only one of them loads it.
  }];
}

def SchedulePass : ProgramPass<"schedule"> {
  let summary = "Starts communication early, and gives it streams of its own";
  let description = [{
    Sets `apcc.stream`: 1 for collectives that compute waits for, and from 2 on for buckets, which
    would otherwise delay them. Everything else stays on stream 0. Where whole gradients are
    transient, compute awaits a layer's reduction once the next on that stream has been issued.
  }];
  let options = [
    Option<"overlap", "overlap", "bool", "true", "If false, all stays on stream 0">,
    Option<"communicators", "communicators", "int", "1", "The streams that buckets take in turn">,
  ];
}

def OutlinePass : ProgramPass<"outline"> {
  let summary = "Gives each mesh its own sections of the loop, and orders their calls";
  let description = [{
    What crosses meshes in the loop gets `transfer` sections, on a stream of their own. All stages
    keep the one order of calls, so they cannot deadlock.
  }];
  let options = [JobOption];
}

def SplitStagesPass : Pass<"apcc-split-stages", "::mlir::ModuleOp"> {
  let summary = "Gives each set of ranks that are in the same meshes its own program";
  let description = [{
    Numbers the collectives first. All stages keep that one order, so they cannot deadlock.
  }];
}

def ReuseBuffersPass : ProgramPass<"reuse-buffers"> {
  let summary = "Lets a result overwrite an operand that nothing reads afterwards";
  let description = [{Sets `apcc.in_place`: for each result, an operand's number or -1.}];
}

def InsertSyncsPass : ProgramPass<"insert-syncs"> {
  let summary = "Inserts the waits that order streams which touch the same buffer";
  let description = [{
    Removing any one leaves a race, except those that hold a prefetch back or stand for an `await`.
    They exist so that memory can be shared.
  }];
}

def PlanMemoryPass : ProgramPass<"plan-memory"> {
  let summary = "Places all buffers in one arena";
  let description = [{
    Sets `apcc.offsets` on ops, and the program's `arena_bytes`. Two buffers share memory only if
    the existing waits order them, so this pass adds none.
  }];
}
