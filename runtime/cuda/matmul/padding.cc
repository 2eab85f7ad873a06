#include "runtime/cuda/matmul/padding.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "support/rounding.h"

namespace apcc::cuda {
namespace {

using enum Product::Operand;
using Side = Product::Loop Product::*;

constexpr int64_t kWidth = 2;
// In elements: 16 bytes, and the 128 that a cache line has.
constexpr int64_t kVector = 8;
constexpr int64_t kLine = 64;

constexpr std::array<Product::Operand, 3> kMatrices = {kLeft, kRight, kResult};

// The outer side, and then the dense one.
std::pair<Side, Side> SidesOf(const Product& product, Product::Operand operand) {
  const Side rows = operand == kRight ? &Product::k : &Product::m;
  const Side columns = operand == kLeft ? &Product::k : &Product::n;
  return product.IsRowMajor(operand) ? std::pair(rows, columns) : std::pair(columns, rows);
}

// Vector loads need whole vectors too, so a side that is dense in some operand grows in all.
int64_t PaddedSize(const Product& product, Side side) {
  const Product::Loop& loop = product.*side;
  const bool dense = std::ranges::any_of(
      kMatrices, [&](Product::Operand operand) { return loop.strides[operand] == 1; });
  return dense ? RoundUp(loop.size, kVector) : loop.size;
}

bool NeedsCopy(const Product& product, Product::Operand operand, const Steps& steps) {
  const auto [outer, inner] = SidesOf(product, operand);
  return steps.Alignment(product.places[operand]) < kVector * kWidth ||
         product.Pitch(operand) % kVector != 0 ||
         PaddedSize(product, outer) != (product.*outer).size ||
         PaddedSize(product, inner) != (product.*inner).size;
}

// How a product is cut into panels along m or n.
struct Cut {
  Side side;
  // Of the two factors, the one that has that side and the one that all panels share.
  Product::Operand own;
  Product::Operand shared;
};

class PaddedProduct {
 public:
  PaddedProduct(const Product& product, Steps& steps) : product_(product), steps_(steps) {
    for (const Product::Operand operand : kMatrices) {
      copied_[operand] = NeedsCopy(product, operand, steps);
    }
    const bool along_m = CopyBytes(kRight) <= CopyBytes(kLeft);
    cut_ = along_m ? Cut{&Product::m, kLeft, kRight} : Cut{&Product::n, kRight, kLeft};
  }

  // 0 if nothing needs a copy, or the copies do not fit.
  int64_t PanelSize(const PaddingLimits& limits) const {
    const int64_t cut_bytes = CopyBytes(cut_.own) + CopyBytes(kResult);
    const int64_t shared_bytes = CopyBytes(cut_.shared);
    if (cut_bytes + shared_bytes == 0 || shared_bytes > limits.scratch_bytes) return 0;
    const int64_t size = (product_.*cut_.side).size;
    const int64_t panels = std::max<int64_t>(DivideUp(cut_bytes, limits.scratch_bytes), 1);
    const int64_t panel = DivideUp(size, panels);
    return panel < limits.shortest_side ? 0 : std::min(RoundUp(panel, kLine), size);
  }

  absl::Status Add(int64_t panel_size, absl::FunctionRef<absl::Status(const Product&)> multiply) {
    const Product::Loop& whole = product_.*cut_.side;
    Product panel = product_;
    (panel.*cut_.side).size = panel_size;
    ABSL_RETURN_IF_ERROR(ReserveCopies(panel));
    for (int64_t start = 0; start < whole.size; start += panel_size) {
      (panel.*cut_.side).size = std::min(panel_size, whole.size - start);
      if (start == 0) ABSL_RETURN_IF_ERROR(CopyIn(panel, cut_.shared));
      ABSL_RETURN_IF_ERROR(CopyIn(panel, cut_.own));
      ABSL_RETURN_IF_ERROR(multiply(OnCopies(panel)));
      ABSL_RETURN_IF_ERROR(CopyOut(panel));
      panel.Advance(whole, panel_size);
    }
    return absl::OkStatus();
  }

 private:
  struct Copy {
    Place place;
    int64_t pitch = 0;
  };

  int64_t CopyBytes(Product::Operand operand) const {
    if (!copied_[operand]) return 0;
    return product_.RowsOf(operand).size * product_.ColumnsOf(operand).size * kWidth;
  }

  // A last panel may be one line wide, so the whole product says which side is the dense one.
  plan::View Lines(const Product& panel, Product::Operand operand) const {
    const auto [outer, inner] = SidesOf(product_, operand == kAddend ? kResult : operand);
    return {panel.places[operand].memory,
            panel.type,
            panel.places[operand].offset,
            {(panel.*outer).size, (panel.*inner).size},
            {(panel.*outer).strides[operand], (panel.*inner).strides[operand]}};
  }

  // Padding along k enters the sums, so it is zero. What lies in the rest is never copied out.
  absl::Status ReserveCopies(const Product& panel) {
    for (const Product::Operand operand : kMatrices) {
      if (!copied_[operand]) continue;
      const auto [outer, inner] = SidesOf(product_, operand);
      const int64_t pitch = RoundUp((panel.*inner).size, kLine);
      copies_[operand] = {steps_.Reserve(PaddedSize(panel, outer) * pitch), pitch};
    }
    Product margin = OnCopies(panel);
    margin.Advance(margin.k, panel.k.size);
    margin.k.size -= panel.k.size;
    if (margin.k.size == 0) return absl::OkStatus();
    ABSL_RETURN_IF_ERROR(steps_.AddSum({}, false, Lines(margin, kLeft)));
    return steps_.AddSum({}, false, Lines(margin, kRight));
  }

  Product OnCopies(const Product& panel) const {
    Product padded = panel;
    for (const Side side : {&Product::m, &Product::n, &Product::k}) {
      (padded.*side).size = PaddedSize(panel, side);
    }
    for (const Product::Operand operand : kMatrices) {
      if (!copied_[operand]) continue;
      padded.places[operand] = copies_[operand].place;
      (padded.*SidesOf(product_, operand).first).strides[operand] = copies_[operand].pitch;
    }
    if (copied_[kResult]) padded.adds = padded.relu = false;
    return padded;
  }

  // The part of an operand's copy that is not padding.
  plan::View CopyOf(const Product& panel, Product::Operand operand) const {
    plan::View view = Lines(OnCopies(panel), operand);
    view.shape = Lines(panel, operand).shape;
    return view;
  }

  absl::Status CopyIn(const Product& panel, Product::Operand operand) {
    if (!copied_[operand]) return absl::OkStatus();
    return steps_.AddSum({Lines(panel, operand)}, false, CopyOf(panel, operand));
  }

  absl::Status CopyOut(const Product& panel) {
    if (!copied_[kResult]) return absl::OkStatus();
    std::vector<plan::View> terms = {CopyOf(panel, kResult)};
    if (panel.adds) terms.push_back(Lines(panel, kAddend));
    return steps_.AddSum(std::move(terms), panel.relu, Lines(panel, kResult));
  }

  const Product& product_;
  Steps& steps_;
  Cut cut_ = {};
  // By Product::Operand.
  std::array<bool, 4> copied_ = {};
  std::array<Copy, 4> copies_;
};

}  // namespace

absl::StatusOr<bool> AddPaddedProduct(const Product& product, const PaddingLimits& limits,
                                      Steps& steps,
                                      absl::FunctionRef<absl::Status(const Product&)> multiply) {
  if (ByteWidth(product.type) != kWidth || !product.batch.empty() ||
      std::min({product.m.size, product.n.size, product.k.size}) < limits.shortest_side ||
      product.multiplications() < limits.fewest_multiplications) {
    return false;
  }
  PaddedProduct padded(product, steps);
  const int64_t panel_size = padded.PanelSize(limits);
  if (panel_size == 0) return false;
  ABSL_RETURN_IF_ERROR(padded.Add(panel_size, multiply));
  return true;
}

}  // namespace apcc::cuda
