// Collectives between ranks that are threads, built from messages.
#ifndef APCC_EXAMPLES_EXECUTOR_NETWORK_H_
#define APCC_EXAMPLES_EXECUTOR_NETWORK_H_

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <tuple>

#include "absl/status/statusor.h"
#include "examples/executor/memory.h"

namespace executor {

class Network {
 public:
  absl::Status Run(int64_t rank, const apcc::api::op::Collective& collective,
                   const Operands& operands);
  // Ends every wait, now and later.
  void Abort();

 private:
  // From, to, and the channel.
  using Route = std::tuple<int64_t, int64_t, int>;

  void Send(const Route& route, const Array& from, int64_t first, int64_t count);
  absl::Status Receive(const Route& route, const Array& into, int64_t first);
  // Combines a term from each rank of the group, in the group's order, so that all get equal bits.
  absl::Status ReceiveTerms(int64_t rank, const apcc::api::op::Collective& collective,
                            const Array& into);

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<Route, std::deque<std::string>> messages_;
  bool is_aborted_ = false;
};

}  // namespace executor

#endif  // APCC_EXAMPLES_EXECUTOR_NETWORK_H_
