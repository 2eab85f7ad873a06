// Runs a tile program on one thread's share of an index space.
#ifndef APCC_RUNTIME_CPU_FUSED_INTERPRETER_H_
#define APCC_RUNTIME_CPU_FUSED_INTERPRETER_H_

#include <cstddef>
#include <cstdint>

#include "runtime/cpu/fused/program.h"
#include "runtime/cpu/fused/space.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {

class Interpreter {
 public:
  // A multiple of the cache line.
  static int64_t ScratchBytes(const Space& space, const TileProgram& program);
  // The most threads that can each have something to do.
  static int64_t MostThreads(const Space& space);

  Interpreter(const Space& space, const TileProgram& program, std::byte* scratch);

  // Every view needs the address of its first element before Run.
  void SetView(size_t view, std::byte* address) { origins_[view] = address; }
  void Run(int thread, int threads);

 private:
  void RunBlock(int64_t block, Share chunks);

  const Space& space_;
  const TileProgram& program_;
  std::byte* registers_;
  // Tables of the operands' bases: at the space's start, the current block and the current tile.
  std::byte** origins_;
  std::byte** block_bases_;
  std::byte** tile_bases_;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_FUSED_INTERPRETER_H_
