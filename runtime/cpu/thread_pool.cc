#include "runtime/cpu/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <numeric>
#include <thread>

#include "absl/functional/function_ref.h"
#include "absl/log/absl_check.h"
#include "support/rounding.h"

namespace apcc::cpu {
namespace {

// Long enough to bridge the gap between two kernels of a step.
constexpr std::chrono::microseconds kSpinTime(300);
constexpr int64_t kMinWorkPerThread = int64_t{1} << 15;

// Returns once `word` no longer holds `old`. The spin yields, so it starves no other rank.
void AwaitChange(const std::atomic<uint32_t>& word, uint32_t old) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  while (word.load(std::memory_order_acquire) == old) {
    if (std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    } else {
      word.wait(old, std::memory_order_acquire);
    }
  }
}

void Advance(std::atomic<uint32_t>& ticket) {
  ticket.fetch_add(1);
  ticket.notify_one();
}

}  // namespace

ThreadPool::ThreadPool(int threads) : workers_(std::max(threads, 1) - 1) {
  for (int thread = 1; thread < threads; ++thread) {
    workers_[thread - 1].thread = std::thread([this, thread] { Serve(thread); });
  }
}

ThreadPool::~ThreadPool() {
  task_ = nullptr;
  for (Worker& worker : workers_) Advance(worker.ticket);
  for (Worker& worker : workers_) worker.thread.join();
}

void ThreadPool::Run(int count, absl::FunctionRef<void(int)> task) {
  ABSL_CHECK(count >= 1 && count <= threads());
  if (count == 1) return task(0);
  task_ = &task;
  unfinished_.store(count - 1);
  for (int thread = 1; thread < count; ++thread) Advance(workers_[thread - 1].ticket);
  task(0);
  while (const uint32_t left = unfinished_.load(std::memory_order_acquire)) {
    AwaitChange(unfinished_, left);
  }
}

void ThreadPool::Deal(int count, int64_t tasks, absl::FunctionRef<void(int, int64_t)> run) {
  std::atomic<int64_t> next = 0;
  Run(count, [&](int thread) {
    for (int64_t task = next++; task < tasks; task = next++) run(thread, task);
  });
}

void ThreadPool::Serve(int thread) {
  for (uint32_t served = 0;; ++served) {
    AwaitChange(workers_[thread - 1].ticket, served);
    if (task_ == nullptr) return;
    (*task_)(thread);
    if (unfinished_.fetch_sub(1) == 1) unfinished_.notify_one();
  }
}

Share ShareOf(int64_t items, int thread, int threads, int64_t grain) {
  const int64_t grains = DivideUp(items, grain);
  const auto boundary = [&](int index) {
    return std::min(items, grains * index / threads * grain);
  };
  return {boundary(thread), boundary(thread + 1)};
}

int PiecesPerTask(int64_t tasks, int threads) {
  return tasks >= int64_t{4} * threads ? 1 : threads / static_cast<int>(std::gcd(tasks, threads));
}

int UsefulThreads(int64_t work, int threads) {
  return static_cast<int>(std::clamp<int64_t>(work / kMinWorkPerThread, 1, threads));
}

}  // namespace apcc::cpu
