#include "runtime/cpu/reblock.h"

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <memory>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "ir/layout/element_type.h"
#include "ir/layout/region.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/thread_pool.h"

namespace apcc::cpu {
namespace {

class ReblockKernel final : public Kernel {
 public:
  ReblockKernel(plan::Reblock reblock, ElementType type, int threads)
      : reblock_(std::move(reblock)), width_(ByteWidth(type)) {
    for (const Region& block : reblock_.blocks) elements_ += RegionElements(block);
    threads_ = UsefulThreads(elements_, threads);
  }

  absl::Status Run(const KernelCall& call) const override {
    call.pool->Run(threads_, [&](int thread) { Copy(call, ShareOf(elements_, thread, threads_)); });
    return absl::OkStatus();
  }

  CpuWork work() const override {
    const double bytes = static_cast<double>(elements_ * width_) / threads_;
    CpuWork work{{CpuUnit::kReadByte, bytes}, {CpuUnit::kWrittenByte, bytes}};
    for (const Region& block : reblock_.blocks) {
      // A stretch reaches out to the innermost dimension that the block cuts.
      Shape shape;
      for (const std::vector<apcc::Run>& runs : block) shape.push_back(RegionElements({runs}));
      size_t cut = shape.size();
      while (cut > 0 && shape[cut - 1] == reblock_.shard_shape[cut - 1]) --cut;
      double stretches = 1;
      for (size_t d = 0; d + 1 < cut; ++d) stretches *= static_cast<double>(shape[d]);
      work[CpuUnit::kStretch] += stretches;
    }
    return work;
  }

 private:
  // `share` is a range of the side that holds the blocks one after another.
  void Copy(const KernelCall& call, Share share) const {
    int64_t packed = 0;
    const auto copy_stretch = [&](int64_t offset, int64_t count) {
      int64_t to = std::max(packed, share.begin);
      int64_t from = offset + to - packed;
      packed += count;
      const int64_t mine = std::min(packed, share.end) - to;
      if (mine <= 0) return;
      if (reblock_.kind == plan::Reblock::Kind::kConcat) std::swap(from, to);
      std::memcpy(call.outputs[0] + to * width_, call.inputs[0] + from * width_, mine * width_);
    };
    for (const Region& block : reblock_.blocks) {
      ForEachStretch(block, reblock_.shard_shape, copy_stretch);
    }
  }

  plan::Reblock reblock_;
  int64_t width_;
  int64_t elements_ = 0;
  int threads_ = 1;
};

}  // namespace

std::unique_ptr<Kernel> PrepareReblock(const plan::Reblock& reblock, ElementType type,
                                       int threads) {
  return std::make_unique<ReblockKernel>(reblock, type, threads);
}

}  // namespace apcc::cpu
