#include "tests/cuda/doubles/kernels/block.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "support/rounding.h"
#include "tests/cuda/doubles/kernels/fiber.h"
#include "tests/cuda/doubles/kernels/pages.h"

namespace apcc::doubles {

extern "C" {
Index apcc_thread_index, apcc_block_index, apcc_block_size, apcc_grid_size;
int apcc_lane;
unsigned char* apcc_dynamic_shared;
}

namespace {

constexpr size_t kMaxDynamicSharedBytes = 256 << 10;

struct Gathering : Meeting {
  WarpOperation operation = WarpOperation::kSync;
  unsigned mask = 0;
  // The lanes that may still read it.
  int holders = 0;
};

struct Thread {
  // Null until it first waits.
  Context context = nullptr;
  Gathering* gathering = nullptr;
};

struct Warp {
  unsigned live = 0;
  unsigned runnable = 0;
  // Those at which lanes wait.
  std::vector<Gathering*> open;
};

Index Unflatten(int64_t flat, const Index& size) {
  if (size.y == 1 && size.z == 1) return {static_cast<unsigned>(flat), 0, 0};
  return {static_cast<unsigned>(flat % size.x), static_cast<unsigned>(flat / size.x % size.y),
          static_cast<unsigned>(flat / size.x / size.y)};
}

unsigned LowBits(int count) { return count >= kLanes ? ~0U : (1U << count) - 1; }

void FiberMain();

class Block {
 public:
  void Run(const Launch& launch, int64_t block, uint64_t seed) {
    launch_ = &launch;
    block_ = block;
    random_ = seed;
    size_ = live_ = Volume(launch.grid.threads);
    warp_count_ = (size_ + kLanes - 1) / kLanes;
    for (int w = 0; w < warp_count_; ++w) warps_[w].live = LowBits(size_ - w * kLanes);
    ReleaseAll();
    Resume(&host_, Choose());
    launch_ = nullptr;
  }

  // Threads that never wait run one after another on the same stack.
  [[noreturn]] void RunThreads() {
    char* const stack = new_stack_;
    while (true) {
      launch_->entry.call(launch_->entry.kernel, launch_->arguments);
      Exit();
      const Thread* next = live_ > 0 ? Choose() : nullptr;
      if (next != nullptr && next->context == nullptr) continue;
      free_stacks_.push_back(stack);
      Context abandoned = nullptr;
      apcc_switch_fiber(&abandoned, next != nullptr ? next->context : host_);
    }
  }

  int Barrier(int line, int vote) {
    if (at_barrier_ > 0 && line != barrier_line_) {
      Fail(absl::StrCat("the block's threads wait at different barriers, in lines ", barrier_line_,
                        " and ", line));
    }
    barrier_line_ = line;
    votes_ += vote;
    if (++at_barrier_ == size_) {
      at_barrier_ = 0;
      last_votes_ = std::exchange(votes_, 0);
      ReleaseAll();
    }
    Yield();
    return last_votes_;
  }

  const Meeting* Meet(WarpOperation operation, unsigned mask, const void* value, int bytes) {
    const unsigned own = 1U << apcc_lane;
    if ((mask & own) == 0) Fail("the lane is not in the mask of its *_sync operation");
    Thread& thread = threads_[current_];
    Warp& warp = warps_[warp_];
    Leave(thread);
    Gathering& gathering = Find(warp, operation, mask);
    thread.gathering = &gathering;
    ++gathering.holders;
    gathering.present |= own;
    std::memcpy(gathering.values[apcc_lane], value, bytes);
    if ((mask & warp.live) == gathering.present) CloseComplete(warp);
    Yield();
    return &gathering;
  }

  std::string Describe() const {
    if (launch_ == nullptr) return "";
    return absl::StrCat("kernel ", launch_->name, ", block ", block_, ", thread ", current_);
  }

  [[noreturn]] void Fail(std::string_view rule) const {
    Violation(absl::StrCat(Describe(), ": ", rule));
  }

 private:
  void ReleaseAll() {
    for (int w = 0; w < warp_count_; ++w) warps_[w].runnable = warps_[w].live;
    runnable_warps_ = LowBits(warp_count_);
    warp_ = RandomBit(runnable_warps_);
  }

  int RandomBit(unsigned bits) {
    // Knuth's generator for MMIX. Its high bits are the good ones.
    random_ = random_ * 6364136223846793005U + 1442695040888963407U;
    const int turn = static_cast<int>(random_ >> 59);
    return (std::countr_zero(std::rotr(bits, turn)) + turn) % kLanes;
  }

  // Makes the next thread current.
  Thread* Choose() {
    if (warps_[warp_].runnable == 0) {
      runnable_warps_ &= ~(1U << warp_);
      if (runnable_warps_ == 0) FailStuck();
      warp_ = RandomBit(runnable_warps_);
    }
    apcc_lane = RandomBit(warps_[warp_].runnable);
    warps_[warp_].runnable &= ~(1U << apcc_lane);
    current_ = warp_ * kLanes + apcc_lane;
    apcc_thread_index = Unflatten(current_, apcc_block_size);
    return &threads_[current_];
  }

  [[noreturn]] void FailStuck() const {
    for (int w = 0; w < warp_count_; ++w) {
      if (warps_[w].open.empty()) continue;
      const Gathering& gathering = *warps_[w].open.front();
      Fail(absl::StrCat("lanes 0x", absl::Hex(gathering.mask & warps_[w].live & ~gathering.present),
                        " of warp ", w, " are in the mask of a *_sync operation, but never come"));
    }
    Fail(absl::StrCat(size_ - live_, " threads have exited without reaching the barrier in line ",
                      barrier_line_));
  }

  void Yield() {
    Thread& self = threads_[current_];
    if (const Thread* next = Choose(); next != &self) Resume(&self.context, next);
  }

  void Resume(Context* from, const Thread* thread) {
    Context context = thread->context;
    if (context == nullptr) {
      if (free_stacks_.empty()) free_stacks_.push_back(NewStack());
      new_stack_ = free_stacks_.back();
      free_stacks_.pop_back();
      context = StartOn(new_stack_, FiberMain);
    }
    apcc_switch_fiber(from, context);
  }

  void Exit() {
    Leave(threads_[current_]);
    threads_[current_].context = nullptr;
    Warp& warp = warps_[warp_];
    warp.live &= ~(1U << apcc_lane);
    --live_;
    // Nobody waits for a lane that has exited.
    if (!warp.open.empty()) CloseComplete(warp);
  }

  Gathering& Find(Warp& warp, WarpOperation operation, unsigned mask) {
    for (Gathering* open : warp.open) {
      if (open->operation == operation && open->mask == mask) return *open;
    }
    if (free_gatherings_.empty()) free_gatherings_.push_back(new Gathering());
    Gathering& gathering = *warp.open.emplace_back(free_gatherings_.back());
    free_gatherings_.pop_back();
    gathering.present = 0;
    gathering.operation = operation;
    gathering.mask = mask;
    return gathering;
  }

  static void CloseComplete(Warp& warp) {
    std::erase_if(warp.open, [&](const Gathering* gathering) {
      const bool complete = (gathering->mask & warp.live) == gathering->present;
      if (complete) warp.runnable |= gathering->present;
      return complete;
    });
  }

  void Leave(Thread& thread) {
    Gathering* gathering = std::exchange(thread.gathering, nullptr);
    if (gathering != nullptr && --gathering->holders == 0) free_gatherings_.push_back(gathering);
  }

  const Launch* launch_ = nullptr;
  int64_t block_ = 0;
  uint64_t random_ = 0;
  int size_ = 0;
  int live_ = 0;
  int warp_count_ = 0;
  unsigned runnable_warps_ = 0;
  int warp_ = 0;
  int current_ = 0;
  std::array<Warp, kMaxBlockThreads / kLanes> warps_;
  std::array<Thread, kMaxBlockThreads> threads_;

  int at_barrier_ = 0;
  int barrier_line_ = 0;
  int votes_ = 0;
  int last_votes_ = 0;

  Context host_ = nullptr;
  char* new_stack_ = nullptr;
  std::vector<char*> free_stacks_;
  std::vector<Gathering*> free_gatherings_;
};

Block& running = *new Block();

void FiberMain() { running.RunThreads(); }

// It ends where a page traps, and is no more aligned than CUDA promises.
unsigned char* PoisonedDynamicShared(size_t bytes) {
  static char* const end = MapGuarded(kMaxDynamicSharedBytes) + kMaxDynamicSharedBytes;
  char* begin = end - RoundUp(bytes, 16);
  std::fill(begin, end, kPoison);
  return reinterpret_cast<unsigned char*>(begin);
}

}  // namespace

void RunBlock(const Launch& launch, int64_t block, uint64_t seed) {
  apcc_grid_size = launch.grid.blocks;
  apcc_block_size = launch.grid.threads;
  apcc_block_index = Unflatten(block, launch.grid.blocks);
  apcc_dynamic_shared = PoisonedDynamicShared(launch.grid.dynamic_shared_bytes);
  running.Run(launch, block, seed);
}

std::string RunningThread() { return running.Describe(); }

int apcc_barrier(int line, int vote) { return running.Barrier(line, vote); }

const Meeting* apcc_meet(WarpOperation operation, unsigned mask, const void* value, int bytes) {
  return running.Meet(operation, mask, value, bytes);
}

void apcc_fail(const char* rule) { running.Fail(rule); }

}  // namespace apcc::doubles
