// Checks a stage's references and sizes, so that specializing it for any rank is safe. Whether the
// program makes sense is the verifier's question.
#include <algorithm>
#include <limits>
#include <string>

#include "absl/algorithm/container.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "ir/layout/layout_proto.h"
#include "ir/plan/plan_tables.h"
#include "support/errors.h"

namespace apcc::plan {
namespace {

constexpr int kMaxStreams = 64;
constexpr int kMaxSlots = 1 << 16;
constexpr int kMaxEvents = 1 << 20;
// A window that is larger than its image costs time and memory that no view accounts for.
constexpr int64_t kMaxTapsOverPadding = 1 << 20;
constexpr double kLargestHiddenScore = -1e4;
constexpr int64_t kMaxInstructionsPerStep = int64_t{1} << 26;

// Arithmetic on sizes that are not negative. It saturates just above the limit.
int64_t Times(int64_t a, int64_t b) {
  return b != 0 && a > kMaxElements / b ? kMaxElements + 1 : a * b;
}
int64_t Plus(int64_t a, int64_t b) { return std::min(a + b, kMaxElements + 1); }

// No place that a window reaches may overflow.
absl::Status CheckWindowAxis(const proto::Window::Axis& axis, const Mesh& mesh) {
  if (std::min(axis.image(), axis.windows()) < 0 ||
      std::min({axis.size(), axis.stride(), axis.dilation()}) < 1) {
    return Invalid("it has a negative length, or a size, stride or dilation below 1");
  }
  if (std::max({axis.image(), axis.pad(), axis.stride(), Times(axis.windows(), axis.stride()),
                Times(axis.size(), axis.dilation())}) > kMaxElements ||
      axis.pad() < -kMaxElements) {
    return Invalid("it is too large");
  }
  return AxesFromProto(axis.split(), mesh).status();
}

absl::Status CheckAttention(const proto::Instruction& instruction) {
  const proto::Attention& attention = instruction.attention();
  if (std::min(attention.biases(), attention.masks()) < 0 ||
      std::max(attention.biases(), attention.masks()) > instruction.inputs_size()) {
    return Invalid("it has ", attention.biases(), " biases and ", attention.masks(), " masks");
  }
  for (int comparison : attention.comparisons()) {
    if (comparison != proto::EQUAL && comparison != proto::NOT_EQUAL && comparison != proto::LESS &&
        comparison != proto::LESS_EQUAL) {
      return Invalid("function ", comparison, " is no comparison");
    }
  }
  const bool hides = attention.masks() > 0 || !attention.comparisons().empty();
  if (hides && !(attention.hidden() <= kLargestHiddenScore)) {
    return Invalid("it hides a score with ", attention.hidden());
  }
  if (attention.window() < 0 || (attention.window() > 0 && !attention.causal())) {
    return Invalid("it has a window of ", attention.window(),
                   attention.causal() ? "" : ", and is not causal");
  }
  if (attention.causal() && attention.comparisons().empty()) {
    return Invalid("it is causal without a comparison");
  }
  const bool is_ratio = attention.dropout() >= 0 && attention.dropout() < 1;
  return is_ratio ? absl::OkStatus() : Invalid("its dropout is ", attention.dropout());
}

absl::Status CheckWait(const proto::Wait& wait) {
  if (wait.lag() < 0) return Invalid("it waits for a later slot");
  return wait.event() == -1 ? absl::OkStatus() : CheckIndex(wait.event(), kMaxEvents, "event");
}

class StageChecker {
 public:
  StageChecker(const PlanTables& tables, const proto::Stage& stage)
      : tables_(tables), stage_(stage) {}

  absl::Status Check() const {
    if (stage_.streams() < 0 || stage_.streams() > kMaxStreams) {
      return Invalid("it has ", stage_.streams(), " streams; the limit is ", kMaxStreams);
    }
    if (stage_.arena_bytes() < 0 || stage_.arena_bytes() > kMaxElements) {
      return Invalid("its arena has ", stage_.arena_bytes(), " bytes; the limit is ", kMaxElements);
    }
    for (int i = 0; i < stage_.buffers_size(); ++i) {
      ABSL_RETURN_IF_ERROR(Within(CheckBuffer(stage_.buffers(i)), "buffer ", i));
    }
    for (int i = 0; i < stage_.startup_size(); ++i) {
      ABSL_RETURN_IF_ERROR(Within(CheckInstruction(stage_.startup(i)), "start-up instruction ", i));
    }
    for (int i = 0; i < stage_.sections_size(); ++i) {
      ABSL_RETURN_IF_ERROR(Within(CheckSection(stage_.sections(i)), "section ", i));
    }
    return CheckSchedule();
  }

 private:
  bool HasMesh(int mesh) const { return absl::c_linear_search(stage_.meshes(), mesh); }
  int MeshOf(int sharding) const { return tables_.message.shardings(sharding).mesh(); }

  absl::Status CheckSharding(int index) const {
    return CheckIndex(index, std::ssize(tables_.shardings), "sharding");
  }

  absl::Status CheckOwnMesh(int mesh) const {
    if (HasMesh(mesh)) return absl::OkStatus();
    return Invalid("it needs mesh '", tables_.meshes[mesh].name(), "', which the stage is not in");
  }

  absl::Status CheckOwnTensor(int index) const {
    ABSL_RETURN_IF_ERROR(CheckIndex(index, tables_.message.tensors_size(), "tensor"));
    return CheckOwnMesh(MeshOf(tables_.message.tensors(index).sharding()));
  }

  absl::Status CheckOneDimensional(int index) const {
    ABSL_RETURN_IF_ERROR(CheckSharding(index));
    if (tables_.shardings[index].dims.size() != 1) {
      return Invalid("sharding ", index, " is not one-dimensional");
    }
    return CheckOwnMesh(MeshOf(index));
  }

  absl::Status CheckSameTensor(int a, int b) const {
    ABSL_RETURN_IF_ERROR(CheckSharding(a));
    ABSL_RETURN_IF_ERROR(CheckSharding(b));
    if (tables_.shardings[a].shape() == tables_.shardings[b].shape()) return absl::OkStatus();
    return Invalid("shardings ", a, " and ", b, " have different shapes");
  }

  absl::Status CheckBuffer(const proto::Buffer& buffer) const {
    if (ByteWidth(buffer.type()) == 0) return Invalid("it has no element type");
    if (buffer.slots() < 0 || buffer.slots() > kMaxSlots) {
      return Invalid("it has ", buffer.slots(), " slots; the limit is ", kMaxSlots);
    }
    if (buffer.offset() < 0 || buffer.offset() > kMaxElements || buffer.bytes() < 0 ||
        Times(buffer.bytes(), std::max(buffer.slots(), 1)) > kMaxElements) {
      return Invalid("it has ", buffer.bytes(), " bytes at offset ", buffer.offset());
    }
    return buffer.has_tensor() ? CheckOwnTensor(buffer.tensor()) : absl::OkStatus();
  }

  // At least the size on every rank, and at least every partial product of it.
  absl::StatusOr<int64_t> UpperBound(const proto::Size& size) const {
    if (size.scale() < 0) return Invalid("a view has a negative size, stride or offset");
    int64_t bound = std::clamp<int64_t>(size.scale(), 1, kMaxElements + 1);
    for (int index : size.extents()) {
      ABSL_RETURN_IF_ERROR(CheckIndex(index, std::ssize(tables_.extents), "extent"));
      const PlanTables::Extent& extent = tables_.extents[index];
      ABSL_RETURN_IF_ERROR(CheckOwnMesh(extent.mesh));
      bound = Times(bound, std::max<int64_t>(extent.factor.LargestChunk(), 1));
    }
    return bound;
  }

  absl::Status CheckView(const proto::View& view) const {
    ABSL_RETURN_IF_ERROR(CheckIndex(view.buffer(), stage_.buffers_size(), "buffer"));
    if (view.shape_size() != view.strides_size() || view.shape_size() > kMaxDimensions) {
      return Invalid("a view has ", view.shape_size(), " dimensions and ", view.strides_size(),
                     " strides");
    }
    int64_t end = 0;
    for (const proto::Size& term : view.offset()) {
      ABSL_ASSIGN_OR_RETURN(const int64_t offset, UpperBound(term));
      end = Plus(end, offset);
    }
    int64_t count = 1;
    for (int d = 0; d < view.shape_size(); ++d) {
      ABSL_ASSIGN_OR_RETURN(const int64_t size, UpperBound(view.shape(d)));
      ABSL_ASSIGN_OR_RETURN(const int64_t stride, UpperBound(view.strides(d)));
      count = Times(count, size);
      end = Plus(end, Times(size, stride));
    }
    return std::max(count, end) > kMaxElements ? Invalid("a view is too large") : absl::OkStatus();
  }

  absl::Status CheckLoad(const proto::Load& load) const {
    ABSL_RETURN_IF_ERROR(CheckOwnTensor(load.tensor()));
    const int sharding = tables_.message.tensors(load.tensor()).sharding();
    return AxesFromProto(load.first_along(), tables_.shardings[sharding].mesh).status();
  }

  absl::Status CheckReblock(const proto::Reblock& reblock) const {
    if (reblock.kind() == proto::Reblock::KIND_UNSPECIFIED ||
        !proto::Reblock::Kind_IsValid(reblock.kind())) {
      return Invalid("it is no slice, split or concat");
    }
    ABSL_RETURN_IF_ERROR(CheckSameTensor(reblock.own(), reblock.other()));
    if (reblock.kind() == proto::Reblock::SLICE) {
      ABSL_RETURN_IF_ERROR(CheckOwnMesh(MeshOf(reblock.other())));
    }
    return CheckOwnMesh(MeshOf(reblock.own()));
  }

  absl::Status CheckWindow(const proto::Window& window) const {
    if (window.kind() == proto::WINDOW_KIND_UNSPECIFIED ||
        !proto::WindowKind_IsValid(window.kind())) {
      return Invalid("it is no known convolution or pool");
    }
    ABSL_RETURN_IF_ERROR(CheckIndex(window.mesh(), std::ssize(tables_.meshes), "mesh"));
    if (window.axes().empty()) return Invalid("its windows have no axis");
    int64_t taps = 1;
    int64_t image = 1;
    for (int i = 0; i < window.axes_size(); ++i) {
      ABSL_RETURN_IF_ERROR(
          Within(CheckWindowAxis(window.axes(i), tables_.meshes[window.mesh()]), "axis ", i));
      taps = Times(taps, window.axes(i).size());
      image = Times(image, window.axes(i).image());
    }
    if (taps >
        std::clamp<int64_t>(image, kMaxTapsOverPadding, std::numeric_limits<int32_t>::max())) {
      return Invalid("a window has too many taps");
    }
    return CheckOwnMesh(window.mesh());
  }

  absl::Status CheckCollective(const proto::Collective& collective) const {
    const proto::CollectiveKind kind = collective.kind();
    if (kind == proto::COLLECTIVE_KIND_UNSPECIFIED || !proto::CollectiveKind_IsValid(kind)) {
      return Invalid("it is no known collective");
    }
    const bool reduces = kind == proto::ALL_REDUCE || kind == proto::REDUCE_SCATTER;
    if (!proto::Reduction_IsValid(collective.reduction()) ||
        (reduces && collective.reduction() == proto::REDUCTION_UNSPECIFIED)) {
      return Invalid("it has no known reduction");
    }
    if (collective.channel() < 0) return Invalid("its channel is negative");
    if (collective.moves().empty() || (IsExchange(kind) && collective.moves_size() > 1)) {
      return Invalid("it has ", collective.moves_size(), " moves");
    }
    for (const proto::Collective::Move& move : collective.moves()) {
      ABSL_RETURN_IF_ERROR(CheckSameTensor(move.from(), move.to()));
      if (move.shift() != 0 && kind != proto::PERMUTE) return Invalid("only a permute can shift");
    }
    const int mesh = MeshOf(collective.moves(0).from());
    for (const proto::Collective::Move& move : collective.moves()) {
      if (kind != proto::SEND_RECV && (MeshOf(move.from()) != mesh || MeshOf(move.to()) != mesh)) {
        return Invalid("its moves are on different meshes");
      }
      if (!HasMesh(MeshOf(move.to()))) ABSL_RETURN_IF_ERROR(CheckOwnMesh(mesh));
    }
    return AxesFromProto(collective.axes(), tables_.meshes[mesh]).status();
  }

  absl::Status CheckOperation(const proto::Instruction& instruction) const {
    switch (instruction.kind_case()) {
      case proto::Instruction::kWait:
        return CheckWait(instruction.wait());
      case proto::Instruction::kLoad:
        return CheckLoad(instruction.load());
      case proto::Instruction::kFused:
        for (const proto::Fused::Part& part : instruction.fused().parts()) {
          ABSL_RETURN_IF_ERROR(CheckIndex(part.origin(), tables_.message.origins_size(), "origin"));
          if (part.ops() < 1) return Invalid("a part of a kernel has ", part.ops(), " ops");
        }
        return CheckIndex(instruction.fused().expression(), std::ssize(tables_.expressions),
                          "expression");
      case proto::Instruction::kMatmul:
      case proto::Instruction::kScan:
      case proto::Instruction::kTopK:
      case proto::Instruction::kCustom:
        return absl::OkStatus();
      case proto::Instruction::kGather:
        return CheckOneDimensional(instruction.gather().rows());
      case proto::Instruction::kScatterAdd:
        return CheckOneDimensional(instruction.scatter_add().rows());
      case proto::Instruction::kScatterMax:
        return CheckOneDimensional(instruction.scatter_max().rows());
      case proto::Instruction::kRoutedMatmul:
        return CheckOneDimensional(instruction.routed_matmul().rows());
      case proto::Instruction::kRoutedOuter:
        return CheckOneDimensional(instruction.routed_outer().rows());
      case proto::Instruction::kWindow:
        return CheckWindow(instruction.window());
      case proto::Instruction::kAttention:
        return CheckAttention(instruction);
      case proto::Instruction::kIota:
        return CheckOneDimensional(instruction.iota().sharding());
      case proto::Instruction::kReblock:
        return CheckReblock(instruction.reblock());
      case proto::Instruction::kCollective:
        return CheckCollective(instruction.collective());
      case proto::Instruction::KIND_NOT_SET:
        break;
    }
    return Invalid("it is of no known kind");
  }

  absl::Status CheckInstruction(const proto::Instruction& instruction) const {
    ABSL_RETURN_IF_ERROR(CheckIndex(instruction.stream(), std::max(stage_.streams(), 1), "stream"));
    // A plan written by hand may have no origins.
    ABSL_RETURN_IF_ERROR(
        CheckIndex(instruction.origin(), std::max(tables_.message.origins_size(), 1), "origin"));
    ABSL_RETURN_IF_ERROR(CheckIndex(instruction.signal(), kMaxEvents, "event"));
    for (const proto::View& view : instruction.inputs()) ABSL_RETURN_IF_ERROR(CheckView(view));
    for (const proto::View& view : instruction.outputs()) ABSL_RETURN_IF_ERROR(CheckView(view));
    return CheckOperation(instruction);
  }

  absl::Status CheckSection(const proto::Section& section) const {
    if (section.kind() == proto::Section::KIND_UNSPECIFIED ||
        !proto::Section::Kind_IsValid(section.kind())) {
      return Invalid("it is of no known kind");
    }
    ABSL_RETURN_IF_ERROR(CheckIndex(section.mesh(), std::ssize(tables_.meshes), "mesh"));
    for (int i = 0; i < section.instructions_size(); ++i) {
      ABSL_RETURN_IF_ERROR(Within(CheckInstruction(section.instructions(i)), "instruction ", i));
    }
    return absl::OkStatus();
  }

  absl::Status CheckSchedule() const {
    int64_t instructions = 0;
    for (const proto::Call& call : stage_.schedule()) {
      ABSL_RETURN_IF_ERROR(CheckIndex(call.section(), stage_.sections_size(), "section"));
      ABSL_RETURN_IF_ERROR(CheckIndex(call.slot(), kMaxSlots, "slot"));
      if (call.microbatch() < 0) return Invalid("a call has a negative micro-batch");
      instructions += stage_.sections(call.section()).instructions_size();
    }
    if (instructions > kMaxInstructionsPerStep) {
      return Invalid("a step runs more than the limit of ", kMaxInstructionsPerStep,
                     " instructions");
    }
    return absl::OkStatus();
  }

  const PlanTables& tables_;
  const proto::Stage& stage_;
};

}  // namespace

absl::Status CheckStage(const PlanTables& tables, const proto::Stage& stage) {
  return StageChecker(tables, stage).Check();
}

}  // namespace apcc::plan
