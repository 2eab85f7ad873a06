// Gather, and scatters without atomics: picks are sorted by row, and then reduced in that order.
#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/indexing/rows.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace indexing {
namespace {

// The terms that a thread reduces. A slab with no more picks than this needs no sort.
constexpr int64_t kChunk = 32;
// Elements of a vector that is reduced. More would crowd the registers.
constexpr int64_t kMostLanes = 8;

// `picks` is [batch, outer, picks, inner].
std::string DeclareSlabs(const Shape& picks, int64_t vectors) {
  return absl::Substitute(
      "  static constexpr u64 kSlabs = $0, kOuter = $1, kPicks = $2, kVectors = $3;\n",
      picks[0] * picks[1], picks[1], picks[2], vectors);
}

void AddGather(const KernelRequest& request, LaunchList& list) {
  const plan::Instruction& instruction = request.instruction;
  const Sort indices =
      SortByRows(std::get<plan::Gather>(instruction.operation).rows, instruction, 1, list);
  const plan::View& picks = instruction.outputs[0];
  if (ElementCount(picks.shape) == 0) return AddCheckOfIndices(indices, list);
  const int64_t width = ByteWidth(picks.type);
  const int64_t bytes = VectorBytes(
      {picks.shape[3] * width, request.input_alignments[0], request.output_alignments[0]});
  list.Add(
      {.name = "gather",
       .file = "lookup.cuh",
       .function = "Gather",
       .shape = indices.keys + DeclareSlabs(picks.shape, picks.shape[3] * width / bytes),
       .arguments = {Argument::Input(0, UnitType(bytes)), indices.values,
                     Argument::Output(UnitType(bytes)), indices.fault},
       .blocks = DivideUp(ElementCount(picks.shape) * width / bytes, kThreads * kItemsPerThread)});
}

class Scatter {
 public:
  Scatter(const KernelRequest& request, const plan::TableRows& rows, std::string reduction,
          LaunchList& list)
      : request_(request),
        list_(list),
        reduction_(std::move(reduction)),
        indices_(SortByRows(rows, request.instruction, 1, list)),
        picks_(request.instruction.inputs[0]),
        table_(request.instruction.outputs[0]),
        type_(DeviceType(table_.type)),
        width_(ByteWidth(table_.type)),
        has_base_(request.instruction.inputs.size() > 2) {}

  void AddLaunches() {
    if (ElementCount(table_.shape) == 0) return AddCheckOfIndices(indices_, list_);
    if (!has_base_ || request_.instruction.inputs[2] != table_) AddFill();
    const int64_t bytes =
        VectorBytes({picks_.shape[3] * width_, kMostLanes * width_, request_.input_alignments[0],
                     request_.output_alignments[0]});
    const int64_t vectors = picks_.shape[3] * width_ / bytes;
    const std::string shape =
        absl::StrCat(indices_.keys, DeclareSlabs(picks_.shape, vectors), DeclareReduction(bytes));
    const int64_t columns = picks_.shape[0] * picks_.shape[1] * vectors;
    if (indices_.length > kChunk) return AddRounds(shape, columns);
    list_.Add({.name = "scatter_few",
               .file = "lookup.cuh",
               .function = "ScatterFew",
               .shape = shape,
               .arguments = {Argument::Input(0, type_), indices_.values, Argument::Output(type_),
                             indices_.fault},
               .blocks = DivideUp(columns * indices_.length, kThreads)});
  }

 private:
  std::string DeclareReduction(int64_t vector_bytes) const {
    return absl::Substitute(
        "  using Reduction = $0;\n"
        "  static constexpr int kLanes = $1;\n"
        "  static constexpr bool kHasBase = $2;\n",
        reduction_, vector_bytes / width_, has_base_);
  }

  void AddFill() {
    const int64_t bytes =
        VectorBytes({request_.output_alignments[0], has_base_ ? request_.input_alignments[2] : 0});
    const int64_t elements = ElementCount(table_.shape);
    list_.Add({.name = "fill_table",
               .file = "lookup.cuh",
               .function = "FillTable",
               .shape = DeclareReduction(bytes),
               .arguments = {has_base_ ? Argument::Input(2, type_) : Argument::Null(type_),
                             Argument::Output(type_), Argument::Number(elements)},
               .blocks = DivideUp(elements * width_, bytes * kThreads * kItemsPerThread)});
  }

  void AddRounds(const std::string& shape, int64_t columns) {
    const ElementType wide = WideType(table_.type);
    const int64_t term_bytes =
        picks_.shape[0] * picks_.shape[1] * picks_.shape[3] * ByteWidth(wide);
    Argument entries = AddSort(indices_, list_);
    Argument terms = Argument::Input(0, type_);
    for (int64_t count = indices_.length; count > 0;) {
      const int64_t chunks = DivideUp(count, kChunk);
      const int64_t carried = chunks > 1 ? 2 * chunks : 0;
      const Argument carried_entries = list_.Scratch(
          indices_.entry_type(), indices_.segments * carried * indices_.entry_bytes());
      const Argument carried_terms = list_.Scratch(DeviceType(wide), carried * term_bytes);
      list_.Add({.name = "scatter_sorted",
                 .file = "lookup.cuh",
                 .function = "ScatterSorted",
                 .shape = absl::StrCat(shape, "  static constexpr u64 kChunk = ", kChunk, ";\n"),
                 .arguments = {entries, terms.ReadOnly(), carried_entries, carried_terms,
                               Argument::Output(type_), Argument::Number(count)},
                 .blocks = DivideUp(columns * chunks, kThreads)});
      entries = carried_entries;
      terms = carried_terms;
      count = carried;
    }
  }

  const KernelRequest& request_;
  LaunchList& list_;
  std::string reduction_;
  Sort indices_;
  const plan::View& picks_;
  const plan::View& table_;
  std::string type_;
  int64_t width_;
  bool has_base_;
};

KernelOr PrepareScatter(const KernelRequest& request, const plan::TableRows& rows,
                        std::string reduction) {
  auto list = std::make_unique<LaunchList>(request.device.jit());
  Scatter(request, rows, std::move(reduction), *list).AddLaunches();
  return list;
}

}  // namespace
}  // namespace indexing

KernelOr PrepareGather(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  indexing::AddGather(request, *list);
  return list;
}

KernelOr PrepareScatterAdd(const KernelRequest& request) {
  return indexing::PrepareScatter(
      request, std::get<plan::ScatterAdd>(request.instruction.operation).rows, "Sum");
}

KernelOr PrepareScatterMax(const KernelRequest& request) {
  return indexing::PrepareScatter(
      request, std::get<plan::ScatterMax>(request.instruction.operation).rows, "Max");
}

}  // namespace apcc::cuda
