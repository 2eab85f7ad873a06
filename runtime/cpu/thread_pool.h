// A fixed team of threads that run one task side by side.
//
//   ThreadPool pool(4);
//   pool.Run(4, [&](int thread) { Process(ShareOf(items, thread, 4)); });
#ifndef APCC_RUNTIME_CPU_THREAD_POOL_H_
#define APCC_RUNTIME_CPU_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

#include "absl/functional/function_ref.h"
#include "runtime/cpu/cache_line.h"
#include "support/rounding.h"

namespace apcc::cpu {

// Idle threads spin briefly and then sleep, since ranks often outnumber cores.
class ThreadPool {
 public:
  // `threads` counts the caller of Run, so a pool of 1 starts no thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return static_cast<int>(workers_.size()) + 1; }

  // Calls `task` once for each thread number below `count`, which is at most threads(), and
  // returns when all calls have. The caller is thread 0. Allocates nothing. Calls of Run must not
  // overlap, unless their `count` is 1.
  void Run(int count, absl::FunctionRef<void(int thread)> task);

  // Deals the tasks below `tasks` to `count` threads as they come free. So what a task computes
  // must not depend on the thread that gets it.
  void Deal(int count, int64_t tasks, absl::FunctionRef<void(int thread, int64_t task)> run);

 private:
  struct alignas(kCacheLine) Worker {
    // Advances to start the worker on `task_`, or to end it if that is null.
    std::atomic<uint32_t> ticket = 0;
    std::thread thread;
  };

  void Serve(int thread);

  std::vector<Worker> workers_;
  const absl::FunctionRef<void(int)>* task_ = nullptr;
  std::atomic<uint32_t> unfinished_ = 0;
};

// The half-open range of items that falls to one thread.
struct Share {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
};

// Splits `items` as evenly as boundaries at multiples of `grain` allow.
Share ShareOf(int64_t items, int thread, int threads, int64_t grain = 1);

// Into how many pieces to cut each of `tasks` equal tasks, so that all threads stay busy.
int PiecesPerTask(int64_t tasks, int threads);

// The most that one of the threads gets of `tasks` equal tasks.
inline double MostTasks(int64_t tasks, int threads) {
  return static_cast<double>(DivideUp(tasks, threads));
}

// How many of `threads` are worth waking for `work`, counted in simple operations on elements.
int UsefulThreads(int64_t work, int threads);
// One such operation takes about as long as this many multiply-adds of a matrix product.
inline constexpr int64_t kMultipliesPerOperation = 4;

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_THREAD_POOL_H_
