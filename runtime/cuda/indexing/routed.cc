// RoutedMatMul and RoutedOuter: vectors are grouped by matrix, and one launch multiplies all
// groups.
#include <algorithm>

#include "absl/strings/str_format.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/indexing/indexing.h"
#include "runtime/cuda/indexing/rows.h"
#include "runtime/cuda/matmul/tile_shape.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace indexing {
namespace {

// As in tensor_product.cuh.
constexpr TileShape kTensorTile = {128, 128};
// See TileOfBlock.
constexpr int64_t kBand = 8;

// Sorts the vectors by matrix, and returns a product's arguments.
std::vector<Argument> GroupedArguments(const Sort& indices, const plan::View& table,
                                       LaunchList& list) {
  const Argument entries =
      indices.length > 0 ? AddSort(indices, list) : Argument::Null(indices.entry_type());
  const int64_t groups = table.shape[0] + 1;
  const Argument starts = list.Scratch("u64", (groups + 1) * 8);
  list.Add(
      {.name = "find_starts",
       .file = "routed.cuh",
       .function = "FindStarts",
       .arguments = {entries, Argument::Number(indices.length), starts, Argument::Number(groups)},
       .blocks = DivideUp(groups + 1, kThreads)});
  const std::string type = DeviceType(table.type);
  return {entries, starts, Argument::Input(0, type), Argument::Input(1, type),
          Argument::Output(type)};
}

// As TensorProduct needs.
bool FitsTensorCores(const KernelRequest& request, const plan::View& table) {
  const int64_t elements = table.shape[1] | table.shape[2] | table.strides[0] |
                           std::max(table.strides[1], table.strides[2]);
  return WideType(table.type) != table.type &&
         request.device.properties().compute_capability >= 80 &&
         VectorBytes({elements * ByteWidth(table.type), request.input_alignments[0],
                      request.input_alignments[1], request.output_alignments[0]}) == 16;
}

// For `products` results of about this many rows.
TileShape TileFor(const KernelRequest& request, const plan::View& table, int64_t products,
                  int64_t rows) {
  if (FitsTensorCores(request, table)) return kTensorTile;
  return ChooseTileShape(table.type, products, rows, table.shape[2],
                         request.device.properties().multiprocessors);
}

struct Product {
  const char* name;
  const char* function;
  const plan::View& table;
  TileShape tile;
  int64_t row_tiles = 0;
  int64_t most_depth = 0;
};

void AddProduct(const KernelRequest& request, const Sort& indices, const Product& product,
                LaunchList& list) {
  const auto& [name, function, table, tile, row_tiles, most_depth] = product;
  const bool tensor_cores = FitsTensorCores(request, table);
  const int64_t band = std::min(row_tiles, kBand);
  const std::string shape = absl::StrFormat(
      "  static constexpr u64 kHeld = %d, kK = %d, kM = %d, kBand = %d;\n"
      "  static constexpr u64 kMatrixStride = %d, kKStride = %d, kMStride = %d;\n"
      "  static constexpr int kTileRows = %d, kTileColumns = %d;\n"
      "  static constexpr bool kTensorCores = %v;\n"
      "  using Depth = %s;\n",
      table.shape[0], table.shape[1], table.shape[2], band, table.strides[0], table.strides[1],
      table.strides[2], tile.rows, tile.columns, tensor_cores,
      most_depth > INT32_MAX ? "i64" : "i32");
  list.Add({.name = name,
            .file = "routed.cuh",
            .function = function,
            .shape = shape,
            .arguments = GroupedArguments(indices, table, list),
            .blocks = RoundUp(row_tiles, band) * tile.ColumnTiles(table.shape[2]),
            .threads = kProductThreads,
            .resident_blocks = tensor_cores ? 2 : 1});
}

void AddRoutedMatMul(const KernelRequest& request, LaunchList& list) {
  const plan::Instruction& instruction = request.instruction;
  const plan::TableRows& rows = std::get<plan::RoutedMatMul>(instruction.operation).rows;
  const Sort indices = SortByRows(rows, instruction, 2, list);
  if (ElementCount(instruction.outputs[0].shape) == 0) return AddCheckOfIndices(indices, list);
  const plan::View& table = instruction.inputs[1];
  const TileShape tile = TileFor(request, table, std::min(table.shape[0], indices.length),
                                 DivideUp(indices.length, std::max<int64_t>(rows.total, 1)));
  // As FindGroupTile numbers them.
  const int64_t row_tiles = indices.length / tile.rows + table.shape[0] + 1;
  AddProduct(request, indices,
             {"routed_matmul", "RoutedMatMul", table, tile, row_tiles, table.shape[1]}, list);
}

void AddRoutedOuter(const KernelRequest& request, LaunchList& list) {
  const plan::Instruction& instruction = request.instruction;
  const Sort indices =
      SortByRows(std::get<plan::RoutedOuter>(instruction.operation).rows, instruction, 2, list);
  const plan::View& table = instruction.outputs[0];
  if (ElementCount(table.shape) == 0) return AddCheckOfIndices(indices, list);
  const TileShape tile = TileFor(request, table, table.shape[0], table.shape[1]);
  const int64_t row_tiles = table.shape[0] * tile.RowTiles(table.shape[1]);
  AddProduct(request, indices,
             {"routed_outer", "RoutedOuter", table, tile, row_tiles, indices.length}, list);
}

}  // namespace
}  // namespace indexing

KernelOr PrepareRoutedMatMul(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  indexing::AddRoutedMatMul(request, *list);
  return list;
}

KernelOr PrepareRoutedOuter(const KernelRequest& request) {
  auto list = std::make_unique<indexing::LaunchList>(request.device.jit());
  indexing::AddRoutedOuter(request, *list);
  return list;
}

}  // namespace apcc::cuda
