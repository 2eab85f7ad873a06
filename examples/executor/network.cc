#include "examples/executor/network.h"

#include <algorithm>

#include "absl/status/status_macros.h"

namespace executor {

using apcc::api::op::Collective;

absl::Status Network::Run(int64_t rank, const Collective& collective, const Operands& operands) {
  const std::string& kind = collective.kind;
  const int channel = collective.channel;
  const auto& [in, out] = operands;
  const bool sends_all = kind == "all_reduce" || kind == "all_gather" ||
                         (kind == "broadcast" && rank == collective.group.front());
  for (size_t i = 0; i < collective.moves.size(); ++i) {
    if (sends_all) {
      for (const int64_t peer : collective.group)
        Send({rank, peer, channel}, in[i], 0, CountOf(in[i].shape()));
    } else {
      for (const auto& [peer, offset, count] : collective.moves[i].sends) {
        Send({rank, peer, channel}, in[i], offset, count);
      }
    }
  }
  for (size_t i = 0; i < collective.moves.size(); ++i) {
    if (kind == "all_reduce" || kind == "reduce_scatter") {
      ABSL_RETURN_IF_ERROR(ReceiveTerms(rank, collective, out[i]));
    } else if (kind == "broadcast") {
      ABSL_RETURN_IF_ERROR(Receive({collective.group.front(), rank, channel}, out[i], 0));
    } else {
      for (const Collective::Message& message : collective.moves[i].receives) {
        ABSL_RETURN_IF_ERROR(Receive({message.peer, rank, channel}, out[i], message.offset));
      }
    }
  }
  return absl::OkStatus();
}

void Network::Abort() {
  const std::scoped_lock lock(mutex_);
  is_aborted_ = true;
  changed_.notify_all();
}

void Network::Send(const Route& route, const Array& from, int64_t first, int64_t count) {
  const std::scoped_lock lock(mutex_);
  messages_[route].emplace_back(from.bytes(first), count * from.width());
  changed_.notify_all();
}

absl::Status Network::Receive(const Route& route, const Array& into, int64_t first) {
  std::unique_lock lock(mutex_);
  std::deque<std::string>& queue = messages_[route];
  changed_.wait(lock, [&] { return is_aborted_ || !queue.empty(); });
  if (is_aborted_) return absl::CancelledError("another rank has failed");
  std::ranges::copy(queue.front(), into.bytes(first));
  queue.pop_front();
  return absl::OkStatus();
}

absl::Status Network::ReceiveTerms(int64_t rank, const Collective& collective, const Array& into) {
  std::vector<double> total(CountOf(into.shape()));
  for (const int64_t peer : collective.group) {
    ABSL_RETURN_IF_ERROR(Receive({peer, rank, collective.channel}, into, 0));
    for (int64_t i = 0; i < std::ssize(total); ++i) {
      const double term = into.Get(i);
      const double both =
          collective.reduction == "sum" ? total[i] + term : std::max(total[i], term);
      total[i] = peer == collective.group.front() ? term : both;
    }
  }
  for (int64_t i = 0; i < std::ssize(total); ++i) into.Set(i, total[i]);
  return absl::OkStatus();
}

}  // namespace executor
