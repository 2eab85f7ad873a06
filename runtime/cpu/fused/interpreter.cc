#include "runtime/cpu/fused/interpreter.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/cpu/cache_line.h"
#include "runtime/cpu/fused/program.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/tile_op.h"

namespace apcc::cpu {
namespace {

constexpr int64_t kBaseTables = 3;

// One for each view, and one for the registers.
int64_t BaseCount(const Space& space) {
  return static_cast<int64_t>(space.rows.last().strides.size()) + 1;
}

void RunSteps(const std::vector<TileProgram::Step>& steps, std::byte* const* bases, int64_t rows,
              int64_t columns) {
  const auto tile = [bases](const TileProgram::Operand& operand) {
    return Tile{bases[operand.base] + operand.offset, operand.row_stride, operand.column_stride};
  };
  for (const TileProgram::Step& step : steps) {
    for (const TileProgram::Prefetch& prefetch : step.prefetches) {
      for (int64_t offset = prefetch.begin; offset < prefetch.end; offset += kCacheLine) {
        __builtin_prefetch(bases[prefetch.base] + offset, /*rw=*/0, /*locality=*/2);
      }
    }
    step.op(
        {.result = tile(step.result),
         .arguments = {tile(step.arguments[0]), tile(step.arguments[1]), tile(step.arguments[2])},
         .rows = step.flat ? 1 : rows,
         .columns = step.flat ? rows * columns : columns});
  }
}

}  // namespace

int64_t Interpreter::ScratchBytes(const Space& space, const TileProgram& program) {
  return program.register_bytes +
         RoundUpToCacheLine(kBaseTables * BaseCount(space) * int64_t{sizeof(std::byte*)});
}

int64_t Interpreter::MostThreads(const Space& space) {
  return space.rows.steps() * (space.whole_rows ? 1 : space.columns.steps());
}

Interpreter::Interpreter(const Space& space, const TileProgram& program, std::byte* scratch)
    : space_(space),
      program_(program),
      registers_(scratch),
      origins_(reinterpret_cast<std::byte**>(scratch + program.register_bytes)),
      block_bases_(origins_ + BaseCount(space)),
      tile_bases_(block_bases_ + BaseCount(space)) {
  std::fill_n(origins_, kBaseTables * BaseCount(space), registers_);
}

void Interpreter::Run(int thread, int threads) {
  const Share share = ShareOf(MostThreads(space_), thread, threads);
  if (share.size() == 0) return;
  std::ranges::copy(program_.constants, reinterpret_cast<uint64_t*>(registers_));
  RunSteps(program_.uniform_steps, origins_, 1, 1);

  const int64_t chunks = space_.columns.steps();
  if (space_.whole_rows) {
    for (int64_t block = share.begin; block < share.end; ++block) RunBlock(block, {0, chunks});
    return;
  }
  for (int64_t block = share.begin / chunks; block * chunks < share.end; ++block) {
    const int64_t first = block * chunks;
    RunBlock(block,
             {std::max<int64_t>(share.begin - first, 0), std::min(share.end - first, chunks)});
  }
}

void Interpreter::RunBlock(int64_t block, Share chunks) {
  const int64_t rows = space_.rows.Seek(block, origins_, block_bases_);
  for (const TileProgram::Pass& pass : program_.passes) {
    RunSteps(pass.row_steps, block_bases_, 1, rows);
    if (pass.point_steps.empty()) continue;
    for (int64_t chunk = chunks.begin; chunk < chunks.end; ++chunk) {
      const int64_t columns = space_.columns.Seek(chunk, block_bases_, tile_bases_);
      RunSteps(pass.point_steps, tile_bases_, rows, columns);
    }
  }
}

}  // namespace apcc::cpu
