#include "compiler/emit/emit_plan.h"

#include <string>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "compiler/emit/emit_op.h"
#include "ir/layout/layout_proto.h"
#include "ir/plan/plan.h"
#include "passes/support/calls.h"
#include "passes/support/microbatches.h"
#include "passes/weights/model_state.h"

namespace apcc {
namespace {

bool IsBroadcast(Operation* op) {
  auto collective = llvm::dyn_cast<CollectiveOp>(op);
  return collective && collective.getKind() == proto::BROADCAST;
}

class PlanEmitter {
 public:
  PlanEmitter(proto::Plan& plan, const proto::Program& source, absl::Span<const Mesh> meshes)
      : plan_(plan), tables_(plan, meshes) {
    for (const proto::Parameter& parameter : source.parameters()) {
      parameters_[parameter.name()] = &parameter;
    }
  }

  void EmitStage(ProgramOp program) {
    proto::Stage& stage = *plan_.add_stages();
    for (MeshAttr mesh : program.getMeshesAttr().getAsRange<MeshAttr>()) {
      stage.add_meshes(tables_.MeshIndex(mesh.getMesh()));
    }
    stage.set_arena_bytes(program.getArenaBytes().value_or(0));
    const Storage storage(program);
    for (const Storage::Buffer& buffer : storage.buffers()) EmitBuffer(buffer, storage, stage);

    Instructions* instructions = nullptr;
    int streams = 1;
    for (Operation& op : *program.getBody()) {
      if (auto section = llvm::dyn_cast<SectionOp>(op)) {
        instructions = &BeginSection(section, stage);
      } else if (auto output = llvm::dyn_cast<OutputOp>(op)) {
        const int tensor =
            Declare(output.getName().str(), proto::Tensor::OUTPUT, output.getValue());
        DescribeStacking(output, tensor);
        stage.mutable_buffers(storage.BufferOf(output.getValue()))->set_tensor(tensor);
        if (output.getLoss()) plan_.set_loss(tensor);
        plan_.mutable_tensors(tensor)->set_statistic(output.getStatistic());
      } else {
        CHECK(instructions != nullptr) << "a program must begin with its start-up section";
        EmitOp(&op, tables_, storage, kernels_, *instructions);
      }
      streams = std::max(streams, StreamOf(&op) + 1);
    }
    stage.set_streams(streams);
    EmitSchedule(program, stage);
  }

  void EmitValues(ArrayRef<ExplainedValue> values, const OtherNames& other_names) {
    // The ops that replaced one all have its location, and the last of them gives its value.
    absl::flat_hash_map<std::string, int> named;
    for (const ExplainedValue& value : values) {
      SourceName source = SourceNameOf(value.location);
      if (!source.value.empty()) named[std::move(source.value)] = plan_.values_size();
      proto::ValueLayout& layout = *plan_.add_values();
      layout.set_origin(tables_.InternOrigin(source.name, source.module));
      layout.set_sharding(tables_.Intern(value.layout.getSharding()));
      layout.set_annotation(value.annotation);
      layout.set_type(value.type);
    }
    for (auto [value, layout] : llvm::zip(values, *plan_.mutable_values())) {
      for (const completion::Cause& cause : value.causes) {
        proto::ValueLayout::Cause& message = *layout.add_causes();
        message.set_axis(cause.axis);
        message.set_from(cause.from);
        message.set_through(plan_.values(cause.through).origin());
      }
    }
    for (const auto& [name, index] : named) {
      auto& names = *plan_.mutable_values(index)->mutable_names();
      names.Add(std::string(name));
      if (const auto others = other_names.find(name); others != other_names.end()) {
        names.Add(others->second.begin(), others->second.end());
      }
    }
  }

 private:
  // The loop's sections lie between the prologue and the update. A micro-batch is its own slot.
  static void EmitSchedule(ProgramOp program, proto::Stage& stage) {
    auto call = [&](int section, int microbatch, int slot) {
      proto::Call& added = *stage.add_schedule();
      added.set_section(section);
      added.set_microbatch(microbatch);
      added.set_slot(slot);
    };
    const std::vector<ProgramPart> parts = PartsOf(program);
    if (parts.size() == 1) {
      for (int section = 0; section < stage.sections_size(); ++section) call(section, 0, 0);
      return;
    }
    call(0, 0, 0);
    // The first part is start-up, which is no section of the plan.
    for (const auto [part, microbatch] : LoopCallsOf(program, parts)) {
      call(part - 1, microbatch, microbatch);
    }
    call(stage.sections_size() - 1, 0, MicrobatchesOf(program) - 1);
  }

  void DescribeStacking(Operation* op, int tensor) {
    const auto stacked = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kStackedAttr);
    if (!stacked) return;
    proto::Tensor::Microbatches& message = *plan_.mutable_tensors(tensor)->mutable_microbatches();
    message.set_dimension(static_cast<int>(stacked[0]));
    message.set_size(stacked[1]);
  }

  Instructions& BeginSection(SectionOp op, proto::Stage& stage) {
    proto::Section::Kind kind = proto::Section::KIND_UNSPECIFIED;
    if (!proto::Section::Kind_Parse(op.getKind().upper(), &kind)) return *stage.mutable_startup();
    proto::Section& section = *stage.add_sections();
    section.set_kind(kind);
    if (MeshAttr mesh = op.getMeshAttr()) section.set_mesh(tables_.MeshIndex(mesh.getMesh()));
    return *section.mutable_instructions();
  }

  void EmitBuffer(const Storage::Buffer& planned, const Storage& storage, proto::Stage& stage) {
    Value value = planned.origin;
    Operation* op = value.getDefiningOp();
    const int number = llvm::cast<mlir::OpResult>(value).getResultNumber();
    proto::Buffer& buffer = *stage.add_buffers();
    buffer.set_name(SourceNameOf(op->getLoc()).name);
    buffer.set_type(ElementTypeOf(value));
    buffer.set_offset(op->getAttrOfType<mlir::DenseI64ArrayAttr>(kOffsetsAttr)[number]);
    buffer.set_bytes(planned.bytes);
    buffer.set_slots(planned.slots);
    if (auto input = llvm::dyn_cast<InputOp>(op)) {
      buffer.set_tensor(Declare(input.getName().str(), proto::Tensor::INPUT, value));
      DescribeStacking(input, buffer.tensor());
    } else if (auto state = llvm::dyn_cast<StateOp>(op)) {
      buffer.set_tensor(DeclareState(state));
    } else if (auto constant = llvm::dyn_cast<ConstantOp>(op)) {
      buffer.set_tensor(DeclareConstant(constant));
    } else {
      return;
    }
    buffer.set_name(plan_.tensors(buffer.tensor()).name());
    if (llvm::isa<InputOp>(op)) return;

    const InstructionWriter writer{tables_, storage,
                                   AddInstruction(op, tables_, *stage.mutable_startup())};
    proto::Load& load = *writer.instruction.mutable_load();
    load.set_tensor(buffer.tensor());
    if (llvm::any_of(value.getUsers(), IsBroadcast)) {
      *load.mutable_first_along() = ToProto(ShardingOf(value).ReplicatedAxes());
    }
    writer.Write(value);
  }

  // Stages whose meshes overlap declare the same tensor. Other meshes may have one of its name.
  int Declare(const std::string& name, proto::Tensor::Role role, Value value) {
    const auto [entry, added] = tensors_.try_emplace(
        {name, role, value.getType().getAsOpaquePointer()}, plan_.tensors_size());
    if (added) {
      proto::Tensor& tensor = *plan_.add_tensors();
      tensor.set_name(name);
      tensor.set_role(role);
      tensor.set_type(ElementTypeOf(value));
      tensor.set_sharding(tables_.Intern(ShardingOf(value)));
    }
    return entry->second;
  }

  int DeclareState(StateOp state) {
    proto::Tensor::Role role = proto::Tensor::ROLE_UNSPECIFIED;
    CHECK(proto::Tensor::Role_Parse(state.getRole().upper(), &role));
    const int index = Declare(state.getName().str(), role, state);
    proto::Tensor& tensor = *plan_.mutable_tensors(index);
    if (state.getFillAttr() && state.getName() == kSeedState) {
      tensor.mutable_source()->set_seed(true);
      return index;
    }
    if (state.getFillAttr()) {
      tensor.mutable_source()->set_fill(state.getFillAttr().getValueAsDouble());
      return index;
    }
    const proto::Parameter& parameter = *parameters_.at(tensor.name());
    *tensor.mutable_aliases() = parameter.aliases();
    *tensor.mutable_source() = parameter.source();
    if (parameter.type() != tensor.type())
      tensor.mutable_source()->set_model_type(parameter.type());
    tensor.set_trained(role == proto::Tensor::PARAMETER &&
                       llvm::any_of(state->getUsers(), llvm::IsaPred<AssignOp>));
    DeclareCopies(state, kWorkingCopiesAttr, *tensor.mutable_working_copies());
    if (tensor.trained()) DeclareCopies(state, kGradientsAttr, *tensor.mutable_gradients());
    return index;
  }

  void DeclareCopies(StateOp state, llvm::StringRef attribute,
                     google::protobuf::RepeatedPtrField<proto::Tensor::Copy>& copies) {
    const auto types = state->getAttrOfType<mlir::ArrayAttr>(attribute);
    if (!types || !copies.empty()) return;
    for (mlir::Type each : types.getAsValueRange<mlir::TypeAttr>()) {
      const auto type = llvm::cast<TensorType>(each);
      proto::Tensor::Copy& copy = *copies.Add();
      copy.set_type(ElementTypeOf(type));
      copy.set_sharding(tables_.Intern(*FindSharding(type)));
    }
  }

  int DeclareConstant(ConstantOp constant) {
    const int number =
        constants_.try_emplace({constant.getValue(), constant.getType()}, constants_.size())
            .first->second;
    const int index = Declare(absl::StrCat("constant:", number), proto::Tensor::CONSTANT, constant);
    proto::Literal& literal = *plan_.mutable_tensors(index)->mutable_source()->mutable_values();
    literal.set_type(ElementTypeOf(constant.getType()));
    literal.mutable_shape()->Assign(ShapeOf(constant).begin(), ShapeOf(constant).end());
    const std::optional<HostTensor> splat = SplatValue(constant);
    literal.set_raw((splat ? *splat : ValuesOf(constant)).ToBytes());
    return index;
  }

  proto::Plan& plan_;
  PlanTables tables_;
  KnownKernels kernels_;
  absl::flat_hash_map<std::string_view, const proto::Parameter*> parameters_;
  absl::flat_hash_map<std::tuple<std::string, int, const void*>, int> tensors_;
  llvm::DenseMap<std::pair<mlir::Attribute, mlir::Type>, int> constants_;
};

}  // namespace

proto::Plan EmitPlan(mlir::ModuleOp module, const proto::Program& source,
                     absl::Span<const Mesh> meshes, ArrayRef<ExplainedValue> explanation,
                     const OtherNames& other_names) {
  proto::Plan plan;
  plan.set_format_version(plan::kPlanFormatVersion);
  plan.set_model_name(source.name());
  PlanEmitter emitter(plan, source, meshes);
  for (ProgramOp program : module.getOps<ProgramOp>()) emitter.EmitStage(program);
  emitter.EmitValues(explanation, other_names);
  return plan;
}

}  // namespace apcc
