#include "compiler/import/lower_program.h"

#include <algorithm>
#include <string_view>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/strings/str_join.h"
#include "compiler/import/budgets.h"
#include "compiler/import/custom_operators.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/model_limits.h"
#include "compiler/import/node_lowering.h"
#include "compiler/import/operator_table.h"
#include "compiler/import/program_checks.h"
#include "compiler/import/random_keys.h"
#include "support/errors.h"
#include "support/names/module_path.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Sequence = std::vector<Value>;
using Named = std::variant<Value, Sequence>;

// A node may be lowered to any number of ops, as a Split is, if the model's total stays in these.
constexpr int64_t kSpareOps = 1 << 18;
constexpr int64_t kOpsPerNode = 64;

class Lowering {
 public:
  Lowering(ProgramOp program, const CustomOperators& custom, ArrayRef<std::string> stopped,
           LoweredProgram& result)
      : body_(*program.getBody()),
        b_(program, program.getLoc()),
        custom_(custom),
        stopped_(stopped),
        result_(result) {}

  absl::Status AddInput(const proto::Input& input, ArrayRef<int64_t> shape) {
    ABSL_RETURN_IF_ERROR(CheckShape(input.type(), shape));
    ABSL_RETURN_IF_ERROR(CountLasting(input.type(), shape));
    Locate(input.name(), "");
    return Define(input.name(), b_.Input(input.name(), b_.Type(input.type(), shape)));
  }

  absl::Status AddParameter(const proto::Parameter& parameter) {
    const Dims shape(parameter.shape().begin(), parameter.shape().end());
    ABSL_RETURN_IF_ERROR(CheckShape(parameter.type(), shape));
    ABSL_RETURN_IF_ERROR(CheckSource(parameter));
    ABSL_RETURN_IF_ERROR(CountLasting(parameter.type(), shape));
    const std::string& name = parameter.name();
    Locate(name, std::string(ParentPath(name)));
    const bool is_trained = !parameter.buffer() && IsFloat(parameter.type());
    Value value =
        b_.State(is_trained ? "parameter" : "buffer", name, b_.Type(parameter.type(), shape));
    ABSL_RETURN_IF_ERROR(Define(name, value));
    for (const std::string& alias : parameter.aliases()) ABSL_RETURN_IF_ERROR(Define(alias, value));
    return absl::OkStatus();
  }

  absl::Status AddConstant(const proto::NamedConstant& constant) {
    Locate(constant.name(), "");
    ABSL_ASSIGN_OR_RETURN(Value value, LiteralConstant(b_, constant.value()));
    return Define(constant.name(), value);
  }

  absl::Status AddNode(const proto::Node& node, int opset) {
    NodeLowering lowering{b_, Attributes(node), opset};
    lowering.random_keys = &random_keys_;
    absl::Status status = LowerNode(node, lowering);
    if (status.ok()) return status;
    std::vector<std::string> types;
    for (Value input : result_.nodes.back().inputs) {
      types.push_back(input ? TypeName(ElementTypeOf(input), ShapeOf(input)) : "_");
    }
    // A malformed attribute was read as its default, which may have caused the other error.
    if (!lowering.attributes.status().ok()) status = lowering.attributes.status();
    if (opset < kOldestFullOpset) {
      status =
          Appended(status, ". The file's opset, ", opset, ", may be the cause: ", OpsetAdvice());
    }
    return Within(status, "node ", DescribeNode(node), ", ", node.op(), "(",
                  absl::StrJoin(types, ", "), ")");
  }

  absl::Status AddOutput(const std::string& name) {
    ABSL_ASSIGN_OR_RETURN(const Named* named, Find(name));
    const auto* value = std::get_if<Value>(named);
    if (value == nullptr) return absl::UnimplementedError("a sequence cannot be an output");
    if (!outputs_.insert(name).second) return Invalid("it is listed twice");
    ABSL_RETURN_IF_ERROR(CountLasting(ElementTypeOf(*value), ShapeOf(*value)));
    Locate(name, "");
    b_.Output(name, *value);
    return absl::OkStatus();
  }

  absl::Status AddUpdate(const proto::Parameter& parameter) {
    if (!parameter.buffer()) return Invalid("only a buffer can have a next value");
    ABSL_ASSIGN_OR_RETURN(const Named* named, Find(parameter.next()));
    const auto* next = std::get_if<Value>(named);
    const Value buffer = std::get<Value>(names_.at(parameter.name()));
    if (next == nullptr || !SameTensor(TypeOf(*next), TypeOf(buffer))) {
      return Invalid(
          "its next value ", Quoted(parameter.next()), " must be ",
          TypeName(parameter.type(), parameter.shape()), ", not ",
          next == nullptr ? "a sequence" : TypeName(ElementTypeOf(*next), ShapeOf(*next)));
    }
    if (*next != buffer) updates_.emplace_back(buffer, *next);
    return absl::OkStatus();
  }

  // Assigns the states. A buffer that another takes its value from comes after that one.
  absl::Status FinishStep() {
    while (!updates_.empty()) {
      const auto unread = llvm::find_if(updates_, [&](const auto& update) {
        return !llvm::is_contained(llvm::make_second_range(updates_), update.first);
      });
      if (unread == updates_.end()) {
        return absl::UnimplementedError(
            absl::StrCat("buffers that swap their values, as ",
                         Quoted(SourceNameOf(updates_.front().first.getLoc()).name),
                         " does, are not supported"));
      }
      b_.set_location(unread->first.getLoc());
      b_.Assign(unread->first, unread->second);
      updates_.erase(unread);
    }
    random_keys_.FinishStep(b_);
    return absl::OkStatus();
  }

 private:
  void Locate(const std::string& name, const std::string& module) {
    b_.set_location(MakeLocation(b_.ops().getContext(), {name, module}));
  }

  // These all lie in memory at once.
  absl::Status CountLasting(ElementType type, ArrayRef<int64_t> shape) {
    lasting_bytes_ += ElementCount(shape) * ByteWidth(type);
    if (lasting_bytes_ <= kMaxTensorBytes) return absl::OkStatus();
    return Invalid("the inputs, parameters and outputs together are too large; the limit is ",
                   kMaxTensorBytes, " bytes");
  }

  absl::Status CountGrowth(const proto::Node& node, const NodeLowering& lowering, int64_t ops) {
    ops_left_ += kOpsPerNode - ops;
    if (ops_left_ < 0) {
      return Invalid("the model is lowered to more than the limit of ", kSpareOps, " ops and ",
                     kOpsPerNode, " for each node");
    }
    // These two keep nothing of their sequence.
    if (!lowering.sequence || lowering.sequence->empty() || node.op() == "SequenceAt" ||
        node.op() == "SequenceLength") {
      return absl::OkStatus();
    }
    return Spend(kSequenceItems, static_cast<double>(lowering.sequence->size()), &body_.back());
  }

  absl::Status Define(const std::string& name, Named named) {
    if (name.empty()) return Invalid("a name is empty");
    if (const auto* value = std::get_if<Value>(&named)) result_.values.emplace_back(name, *value);
    if (names_.try_emplace(name, std::move(named)).second) return absl::OkStatus();
    return Invalid("the name ", Quoted(name), " is defined twice");
  }

  absl::StatusOr<const Named*> Find(const std::string& name) const {
    if (const auto found = names_.find(name); found != names_.end()) return &found->second;
    std::vector<std::string> known;
    known.reserve(result_.values.size());
    for (const auto& [each, value] : result_.values) known.push_back(each);
    return Invalid("nothing earlier defines ", Quoted(name), DidYouMean(name, known));
  }

  absl::Status FindInputs(const proto::Node& node, NodeLowering& lowering) const {
    for (const std::string& name : node.inputs()) {
      Value& input = lowering.inputs.emplace_back();
      if (name.empty()) continue;
      ABSL_ASSIGN_OR_RETURN(const Named* named, Find(name));
      if (const auto* value = std::get_if<Value>(named)) input = *value;
      if (const auto* sequence = std::get_if<Sequence>(named)) lowering.sequence = *sequence;
    }
    return absl::OkStatus();
  }

  absl::Status LowerNode(const proto::Node& node, NodeLowering& lowering) {
    const bool is_custom = custom_.Has(node.op());
    const Operator op = is_custom ? Operator{.inputs = "A*"} : *FindOperator(node.op());
    LoweredNode& record = result_.nodes.emplace_back(NodeName(node), FirstOutput(node));
    ABSL_RETURN_IF_ERROR(FindInputs(node, lowering));
    record.inputs = lowering.inputs;
    ABSL_RETURN_IF_ERROR(CheckInputs(op.inputs, node, lowering.inputs));
    int wanted = node.outputs_size();
    while (wanted > 0 && node.outputs(wanted - 1).empty()) --wanted;
    if (wanted == 0) return Invalid("it has no output");
    if (wanted > op.max_outputs) return Invalid("it gives at most ", op.max_outputs, " outputs");
    // A Split counts its outputs, whether they are named or not.
    lowering.outputs.resize(node.op() == "Split" ? node.outputs_size() : wanted);

    Locate(record.name, node.module());
    Operation* previous = body_.empty() ? nullptr : &body_.back();
    ABSL_ASSIGN_OR_RETURN(Value first,
                          is_custom ? custom_.Lower(node.op(), lowering) : op.lower(lowering));
    ABSL_RETURN_IF_ERROR(lowering.attributes.Check());
    lowering.outputs.front() = first;
    for (Operation& created : llvm::make_range(
             previous == nullptr ? body_.begin() : ++previous->getIterator(), body_.end())) {
      record.ops.push_back(&created);
      Value value = created.getResult(0);
      ABSL_RETURN_IF_ERROR(CheckShape(ElementTypeOf(value), ShapeOf(value)));
    }
    ABSL_RETURN_IF_ERROR(CountGrowth(node, lowering, std::ssize(record.ops)));

    record.outputs.resize(node.outputs_size());
    if (!first && lowering.sequence) return Define(node.outputs(0), *std::move(lowering.sequence));
    for (auto [name, value, recorded] :
         llvm::zip(node.outputs(), lowering.outputs, record.outputs)) {
      if (name.empty()) continue;
      recorded = value;
      ABSL_RETURN_IF_ERROR(Define(name, Stopped(name, value)));
    }
    return absl::OkStatus();
  }

  // Stopped before any later operator can look through the value at what it was made from.
  Value Stopped(const std::string& name, Value value) {
    auto matches = [&](const std::string& pattern) { return MatchesGlob(pattern, name); };
    const bool stops = IsFloat(ElementTypeOf(value)) && llvm::any_of(stopped_, matches);
    return stops ? b_.StopGradient(value) : value;
  }

  mlir::Block& body_;
  Builder b_;
  const CustomOperators& custom_;
  ArrayRef<std::string> stopped_;
  LoweredProgram& result_;
  absl::flat_hash_map<std::string, Named> names_;
  absl::flat_hash_set<std::string> outputs_;
  RandomKeys random_keys_;
  std::vector<std::pair<Value, Value>> updates_;
  int64_t lasting_bytes_ = 0;
  int64_t ops_left_ = kSpareOps;
};

}  // namespace

absl::StatusOr<LoweredProgram> LowerProgram(const proto::Program& program,
                                            const std::map<std::string, int64_t>& dims,
                                            mlir::MLIRContext& context,
                                            const std::vector<std::string>& stopped) {
  ABSL_RETURN_IF_ERROR(CheckNodeCount(program.nodes_size()));
  ABSL_ASSIGN_OR_RETURN(const CustomOperators custom, CustomOperators::Of(program));
  ABSL_RETURN_IF_ERROR(CheckSupported(program, custom));
  ABSL_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, BindInputShapes(program, dims));
  if (program.outputs().empty()) return Invalid("the model has no outputs");

  context.getOrLoadDialect<ApccDialect>();
  LoweredProgram result;
  result.module = mlir::ModuleOp::create(MakeLocation(&context, {program.name(), ""}));
  const ProgramOp lowered = CreateProgram(*result.module);
  Lowering lowering(lowered, custom, stopped, result);
  for (auto [input, shape] : llvm::zip(program.inputs(), shapes)) {
    ABSL_RETURN_IF_ERROR(Within(lowering.AddInput(input, shape), "input ", Quoted(input.name())));
  }
  for (const proto::Parameter& parameter : program.parameters()) {
    ABSL_RETURN_IF_ERROR(
        Within(lowering.AddParameter(parameter), "parameter ", Quoted(parameter.name())));
  }
  for (const proto::NamedConstant& constant : program.constants()) {
    ABSL_RETURN_IF_ERROR(
        Within(lowering.AddConstant(constant), "constant ", Quoted(constant.name())));
  }
  for (const proto::Node& node : program.nodes()) {
    ABSL_RETURN_IF_ERROR(lowering.AddNode(node, OpsetOf(program)));
  }
  for (const std::string& output : program.outputs()) {
    ABSL_RETURN_IF_ERROR(Within(lowering.AddOutput(output), "output ", Quoted(output)));
  }
  for (const proto::Parameter& parameter : program.parameters()) {
    if (parameter.next().empty()) continue;
    ABSL_RETURN_IF_ERROR(
        Within(lowering.AddUpdate(parameter), "parameter ", Quoted(parameter.name())));
  }
  ABSL_RETURN_IF_ERROR(lowering.FinishStep());
  CloseBudgets(lowered);
  return result;
}

}  // namespace apcc
