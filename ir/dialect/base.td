// The dialect, its attributes, and what its ops have in common.
#ifndef APCC_BASE_TD
#define APCC_BASE_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Apcc_Dialect : Dialect {
  let name = "apcc";
  let cppNamespace = "::apcc";
  let description = [{
    A tensor program in one block. A value's type always has its global shape. From completion on,
    the type's encoding is its sharding, from which any rank's local shape follows. So one program
    serves all ranks, from import to the memory plan.
  }];
  let useDefaultAttributePrinterParser = 1;
}

class Apcc_Attr<string name, string keyword> : AttrDef<Apcc_Dialect, name> {
  let mnemonic = keyword;
  let hasCustomAssemblyFormat = 1;
}

def MeshAttr : Apcc_Attr<"Mesh", "mesh"> {
  let description = [{
    `#apcc.mesh<"m", "dp=2,tp=2">` holds ranks 0 to 3. Other ranks follow as a list, or as
    `from 8 by [4, 1]`: the first rank and a stride per axis.
  }];
  let parameters = (ins AttrParameter<"::apcc::Mesh", "", "const ::apcc::Mesh&">:$mesh);
}

def ShardingAttr : Apcc_Attr<"Sharding", "sharding"> {
  let description = [{`#apcc.sharding<#mesh, "[12{dp}, 3*48{tp}*2] sum{sp}">`}];
  let parameters = (ins AttrParameter<"::apcc::Sharding", "", "const ::apcc::Sharding&">:$sharding);
}

def AnnotationAttr : AttrDef<Apcc_Dialect, "Annotation"> {
  let mnemonic = "annotation";
  let description = [{
    The user's word on an op, held in its `apcc.annotation` attribute: the mesh that it runs on, and
    a spec for each operand and result. `unit` leaves one to the compiler.

    `#apcc.annotation<#mesh, ["_,_", unit], ["dp,?"]>`
  }];
  let parameters = (ins MeshAttr:$mesh, "::mlir::ArrayAttr":$operands, "::mlir::ArrayAttr":$results);
  let assemblyFormat = "`<` qualified($mesh) `,` $operands `,` $results `>`";
}

def AttentionAttr : AttrDef<Apcc_Dialect, "Attention"> {
  let mnemonic = "attention";
  let description = [{
    What an attention computes, as Attention in proto/plan.proto. `equation` labels the dimensions
    of its inputs and its result, as in "bhqd,bhkd,bhke,k,q->bqhe". The labels q, k, d and e mean
    what they do there, and any other is a batch dimension. An input repeats along those it lacks.
  }];
  let parameters = (ins StringRefParameter<>:$equation, "::mlir::FloatAttr":$scale,
                        "int":$biases, "int":$masks, "::mlir::DenseI32ArrayAttr":$comparisons,
                        "::mlir::FloatAttr":$hidden, "bool":$hidden_replaces,
                        "bool":$zero_if_all_hidden, "::mlir::FloatAttr":$dropout);
  let assemblyFormat = "`<` struct(params) `>`";
  let extraClassDeclaration = [{
    // The labels of each input, then those of the result.
    llvm::SmallVector<llvm::StringRef> getTerms() const;
  }];
}

def CustomAttr : AttrDef<Apcc_Dialect, "Custom"> {
  let mnemonic = "custom";
  let description = [{
    As CustomOp in proto/program.proto. Each of `gradients` is one of these, or `unit`.
  }];
  let parameters = (ins "::mlir::StringAttr":$op, StringRefParameter<>:$equation,
                        StringRefParameter<>:$whole, "::mlir::FloatAttr":$flops,
                        "::mlir::ArrayAttr":$gradients);
  let assemblyFormat = "`<` struct(params) `>`";
}

// An enum of proto/scalar.proto, printed as its name in lower case.
class ProtoEnumAttr<string name>
    : Attr<And<[I32Attr.predicate,
                CPred<"::apcc::proto::" # name # "_IsValid(" #
                      "::llvm::cast<::mlir::IntegerAttr>($_self).getInt())">]>, name> {
  let storageType = "::mlir::IntegerAttr";
  let returnType = "::apcc::proto::" # name;
  let convertFromStorage = "static_cast<" # returnType # ">($_self.getInt())";
  let constBuilderCall = "$_builder.getI32IntegerAttr($0)";
}

class KeywordAttr<list<string> words>
    : StringBasedAttr<And<[StrAttr.predicate,
                           Or<!foreach(word, words, CPred<
                              "::llvm::cast<::mlir::StringAttr>($_self) == \"" # word # "\"">)>]>,
                      "one of " # !interleave(words, ", ")>;

// MLIR's I64Attr reads as unsigned.
def IntAttr : TypedSignlessIntegerAttrBase<I64, "int64_t", "integer"> {
  let convertFromStorage = "$_self.getInt()";
}

def Tensor : Type<CPred<"::apcc::IsTensorType($_self)">,
                  "a tensor of static shape, with a sharding of that shape or none",
                  "::mlir::RankedTensorType">;

def Computation : OpInterface<"Computation"> {
  let cppNamespace = "::apcc";
  let description = [{A pure op of the global program, with one result. Passes know it by this.}];
  let methods = [
    InterfaceMethod<"How the op can be split.", "::apcc::FactorRule", "getFactorRule">,
    InterfaceMethod<"What the op means, at full precision.",
      "::absl::StatusOr<::apcc::HostTensor>", "evaluate",
      (ins "::llvm::ArrayRef<const ::apcc::HostTensor*>":$inputs)>,
    InterfaceMethod<[{
        Builds the gradient of a float operand from that of the result, or returns null if it is
        zero. In a sharded program it has the operand's layout.
      }], "::mlir::Value", "differentiate",
      (ins "::apcc::Builder&":$builder, "::mlir::Value":$gradient, "unsigned":$operand)>,
    InterfaceMethod<[{
        Hands `take` the gradient of each of `operands`, which ascend, before it builds the next.
        An op overrides this if its gradients share work.
      }], "void", "differentiateEach",
      (ins "::apcc::Builder&":$builder, "::mlir::Value":$gradient,
           "::llvm::ArrayRef<unsigned>":$operands,
           "::llvm::function_ref<void(unsigned, ::mlir::Value)>":$take), [{}], [{
        for (unsigned i : operands) take(i, $_op.differentiate(builder, gradient, i));
      }]>,
    InterfaceMethod<"The FLOPs of matrix multiplication, over all ranks.",
      "double", "getMatmulFlops", (ins), [{}], [{ return 0; }]>,
    InterfaceMethod<[{
        The other arithmetic on floats, over all ranks. A function of elements counts as one FLOP,
        and moving, converting or choosing them as none. A composite's are its decomposition's.
      }], "double", "getOtherFlops", (ins), [{}], [{ return 0; }]>,
    InterfaceMethod<[{
        Whether a partial sum in the first operand may stay partial in the result: the op is linear
        in that operand alone, and it pays to reduce later.
      }], "bool", "passesPartialSums", (ins), [{}], [{ return false; }]>,
  ];
}

def Composite : OpInterface<"Composite"> {
  let cppNamespace = "::apcc";
  let description = [{An op that exists for its gradient or its meaning, and has no kernel.}];
  let methods = [
    InterfaceMethod<"Builds the same value from primitives.",
      "::mlir::Value", "decompose", (ins "::apcc::Builder&":$builder)>,
  ];
}

class Apcc_Op<string mnemonic, list<Trait> traits = []> : Op<Apcc_Dialect, mnemonic, traits>;

// `syntax` is what stands between the op's name and its types.
class Computation_Op<string mnemonic, string syntax, list<string> overrides = [],
                     list<Trait> traits = []>
    : Apcc_Op<mnemonic, !listconcat([Pure, DeclareOpInterfaceMethods<Computation, overrides>],
                                    traits)> {
  let results = (outs Tensor:$result);
  let assemblyFormat = syntax # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

class Composite_Op<string mnemonic, string syntax>
    : Computation_Op<mnemonic, syntax, [], [DeclareOpInterfaceMethods<Composite>]>;

#endif  // APCC_BASE_TD
