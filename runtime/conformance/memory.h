// What the kernels' tests share: memory behind views, and a way to run an instruction on it.
#ifndef APCC_RUNTIME_CONFORMANCE_MEMORY_H_
#define APCC_RUNTIME_CONFORMANCE_MEMORY_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/conformance/backend_under_test.h"

namespace apcc::runtime {

inline constexpr std::array<ElementType, 13> kAllTypes = {
    proto::F32, proto::F64, proto::F16, proto::BF16, proto::I8,  proto::I16, proto::I32,
    proto::I64, proto::U8,  proto::U16, proto::U32,  proto::U64, proto::BOOL};

// Calls `visit` with each index of `shape`, in row-major order.
template <typename Visitor>
void ForEachIndex(const Shape& shape, Visitor visit) {
  Shape index(shape.size(), 0);
  for (int64_t left = ElementCount(shape); left > 0; --left) {
    visit(index);
    for (size_t d = shape.size(); d-- > 0 && ++index[d] == shape[d];) index[d] = 0;
  }
}

// A dense view from the first element of `view` to its last, with all that lies between its lines.
inline plan::View SpanOf(const plan::View& view) {
  int64_t elements = 1;
  for (size_t d = 0; d < view.shape.size(); ++d) {
    elements += std::max<int64_t>(view.shape[d] - 1, 0) * view.strides[d];
  }
  return {view.buffer, view.type, view.offset, {elements}, {1}};
}

// Each view gets a buffer that ends at its last element.
class Memory {
 public:
  plan::View Add(ElementType type, const Shape& shape, const Shape& strides) {
    plan::View view{static_cast<int>(buffers_.size()), type, 0, shape, strides};
    buffers_.emplace_back(SpanOf(view).shape[0] * ByteWidth(type), std::byte{1});
    return view;
  }

  plan::View AddDense(ElementType type, const Shape& shape, absl::Span<const double> values = {}) {
    const plan::View view = Add(type, shape, DenseStrides(shape));
    std::byte* element = buffers_.back().data();
    for (const double value : values) {
      StoreDouble(type, value, element);
      element += ByteWidth(type);
    }
    return view;
  }

  // The same elements, after `elements` more at the start of the buffer, so that they are less
  // aligned.
  plan::View Shifted(plan::View view, int64_t elements) {
    std::vector<std::byte>& buffer = buffers_[view.buffer];
    buffer.insert(buffer.begin(), elements * ByteWidth(view.type), std::byte{1});
    view.offset += elements;
    return view;
  }

  std::byte* At(const plan::View& view, const Shape& index) {
    int64_t offset = view.offset;
    for (size_t d = 0; d < index.size(); ++d) offset += index[d] * view.strides[d];
    return buffers_[view.buffer].data() + offset * ByteWidth(view.type);
  }

  std::vector<double> Read(const plan::View& view) {
    std::vector<double> values;
    ForEachIndex(view.shape, [&](const Shape& index) {
      values.push_back(LoadDouble(view.type, At(view, index)));
    });
    return values;
  }

  // Stores `value_at` each index, in row-major order.
  template <typename ValueAt>
  void Fill(const plan::View& view, ValueAt value_at) {
    ForEachIndex(view.shape, [&](const Shape& index) {
      StoreDouble(view.type, static_cast<double>(value_at(index)), At(view, index));
    });
  }

  // Whole numbers from -3 to 3, or from 0 for an unsigned type. Every type holds them exactly.
  void Randomize(const plan::View& view, std::mt19937& random) {
    const int lowest = IsUnsigned(view.type) || view.type == proto::BOOL ? 0 : -3;
    const int count = view.type == proto::BOOL ? 2 : 4 - lowest;
    std::vector<std::byte>& buffer = buffers_[view.buffer];
    for (size_t at = 0; at < buffer.size(); at += ByteWidth(view.type)) {
      StoreInt(view.type, lowest + static_cast<int>(random() % count), &buffer[at]);
    }
  }

  // On the back end under test. Fails too if the kernel writes outside its outputs' buffers.
  absl::Status Run(const plan::Instruction& instruction, int threads);

 private:
  std::vector<std::vector<std::byte>> buffers_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CONFORMANCE_MEMORY_H_
