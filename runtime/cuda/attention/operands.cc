#include "runtime/cuda/attention/operands.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "runtime/cuda/alignment.h"
#include "support/rounding.h"

namespace apcc::cuda::attention {
namespace {

constexpr int64_t kVectorBytes = 16;
constexpr double kOverwhelming = -1e30;

std::vector<Operand> OperandsOf(Operand::Home home, const std::vector<plan::View>& views,
                                const std::vector<int>& alignments) {
  std::vector<Operand> operands;
  operands.reserve(views.size());
  for (int i = 0; i < std::ssize(views); ++i) {
    operands.push_back({home, i, views[i].type, views[i].shape, views[i].strides, alignments[i]});
  }
  return operands;
}

}  // namespace

bool Operand::RepeatsAny() const {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (Repeats(d)) return true;
  }
  return false;
}

int Operand::Lanes() const {
  if (strides.back() != 1) return 1;
  int64_t bits = (kVectorBytes / ByteWidth(type)) | (alignment / ByteWidth(type)) | columns();
  for (size_t d = 0; d + 1 < shape.size(); ++d) bits |= shape[d] > 1 ? strides[d] : 0;
  return LowestBit(bits);
}

void* Operand::Address(const KernelCall& call) const {
  if (home == Home::kInput) return const_cast<std::byte*>(call.inputs[place]);
  return home == Home::kOutput ? call.outputs[place] : call.scratch + place;
}

Operand ScratchLayout::Add(ElementType type, const Shape& shape, const std::vector<bool>& repeats) {
  Shape strides(shape.size(), 0);
  int64_t elements = 1;
  for (size_t d = shape.size(); d-- > 0;) {
    if (d >= repeats.size() || !repeats[d])
      strides[d] = std::exchange(elements, elements * shape[d]);
  }
  return {Operand::Home::kScratch, AddBytes(elements * ByteWidth(type)), type, shape, strides,
          kAllocationAlignment};
}

int64_t ScratchLayout::AddBytes(int64_t bytes) {
  return std::exchange(bytes_, bytes_ + RoundUp(bytes, kAllocationAlignment));
}

Operands::Operands(const plan::Instruction& instruction, const std::vector<int>& input_alignments,
                   const std::vector<int>& output_alignments)
    : op(std::get<plan::Attention>(instruction.operation)),
      inputs(OperandsOf(Operand::Home::kInput, instruction.inputs, input_alignments)),
      outputs(OperandsOf(Operand::Home::kOutput, instruction.outputs, output_alignments)) {
  if (op.dropout == 0) return;
  inputs[row_keys()].shape.push_back(1);
  inputs[row_keys()].strides.push_back(0);
}

absl::Span<const Operand> Operands::Tested() const {
  const int end = op.causal ? first_compared() : row_keys();
  return absl::MakeConstSpan(inputs).subspan(first_mask(), end - first_mask());
}

Shape Operands::BatchOf(int64_t rows, int64_t columns) const {
  Shape shape = batch();
  shape.insert(shape.end(), {rows, columns});
  return shape;
}

double Operands::hidden() const {
  return type() == proto::F64 ? op.hidden : static_cast<float>(op.hidden);
}

bool Operands::HiddenOverwhelms() const { return op.hidden <= kOverwhelming; }

bool Operands::HiddenNeverWeighs() const {
  return op.causal && op.masks == 0 && op.biases == 0 && HiddenOverwhelms();
}

}  // namespace apcc::cuda::attention
