#include "runtime/transport/in_process.h"

#include <algorithm>
#include <cstring>
#include <map>
#include <mutex>
#include <tuple>
#include <utility>
#include <variant>

#include "absl/log/absl_check.h"
#include "absl/status/status_macros.h"
#include "runtime/transport/reduce.h"
#include "runtime/transport/rendezvous.h"
#include "support/rounding.h"

namespace apcc::runtime {
namespace {

// Ranks share an all-reduce in pieces of this many elements, so that they write few common lines.
constexpr int64_t kShareGrain = 64;

void Copy(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes > 0 && to != from) std::memcpy(to, from, bytes);
}

// Every meeting place of the ranks.
class Hub {
 public:
  Rendezvous& Find(const plan::Collective& collective, std::vector<int64_t> members) {
    const size_t size = members.size();
    const std::scoped_lock lock(mutex_);
    Rendezvous& place =
        places_.try_emplace({collective.channel, collective.kind, std::move(members)}, size)
            .first->second;
    if (aborted_) place.Abort();
    return place;
  }

  void Abort() {
    const std::scoped_lock lock(mutex_);
    if (std::exchange(aborted_, true)) return;
    for (auto& [key, place] : places_) place.Abort();
  }

 private:
  std::mutex mutex_;
  std::map<std::tuple<int, proto::CollectiveKind, std::vector<int64_t>>, Rendezvous> places_;
  bool aborted_ = false;
};

// A collective over a group: all meet, each does its part, and all meet again before any goes on
// to use or change its memory.
class GroupTask final : public Task {
 public:
  GroupTask(Hub& hub, int64_t rank, const plan::Instruction& instruction)
      : collective_(std::get<plan::Collective>(instruction.operation)),
        outputs_(instruction.outputs),
        size_(collective_.group.size()),
        self_(std::ranges::find(collective_.group, rank) - collective_.group.begin()),
        place_(hub.Find(collective_, collective_.group)),
        sources_(size_),
        destinations_(size_) {
    ABSL_CHECK_LT(self_, size_);
  }

  absl::Status Issue(const Operands& operands, StreamHandle /*stream*/) override {
    place_.post(self_) = {&operands};
    ABSL_RETURN_IF_ERROR(place_.Barrier());
    for (size_t move = 0; move < outputs_.size(); ++move) {
      switch (collective_.kind) {
        case proto::ALL_REDUCE:
          AllReduce(move);
          break;
        case proto::ALL_GATHER:
          AllGather(move);
          break;
        case proto::REDUCE_SCATTER:
          ReduceScatter(move);
          break;
        default:
          Broadcast(move);
      }
    }
    return place_.Barrier();
  }

 private:
  const std::byte* Input(size_t member, size_t move) const {
    return place_.post(member).operands->inputs[move];
  }
  std::byte* Output(size_t member, size_t move) const {
    return place_.post(member).operands->outputs[move];
  }
  int64_t Width(size_t move) const { return ByteWidth(outputs_[move].type); }

  // Each element is reduced by one rank for all, which makes the bits equal and in-place safe.
  void AllReduce(size_t move) {
    const int64_t count = ElementCount(outputs_[move].shape);
    const int64_t grains = DivideUp(count, kShareGrain);
    const auto boundary = [&](size_t share) {
      return std::min(count, static_cast<int64_t>(grains * share / size_) * kShareGrain);
    };
    // Rotating the shares spreads a bucket's small tensors over the ranks.
    const size_t share = (self_ + move) % size_;
    const int64_t offset = boundary(share) * Width(move);
    for (size_t member = 0; member < size_; ++member) {
      sources_[member] = Input(member, move) + offset;
      destinations_[member] = Output(member, move) + offset;
    }
    ReduceArrays(outputs_[move].type, collective_.reduction, sources_, destinations_,
                 boundary(share + 1) - boundary(share));
  }

  void AllGather(size_t move) {
    for (size_t member = 0; member < size_; ++member) {
      const Message& block = collective_.moves[move].receives[member];
      Copy(Output(self_, move) + block.offset * Width(move), Input(member, move),
           block.count * Width(move));
    }
  }

  // The ranks of a group hold parts of one shard, so a block lies at the same offset in each.
  void ReduceScatter(size_t move) {
    const Message& block = collective_.moves[move].sends[self_];
    for (size_t member = 0; member < size_; ++member) {
      sources_[member] = Input(member, move) + block.offset * Width(move);
    }
    ReduceArrays(outputs_[move].type, collective_.reduction, sources_, {Output(self_, move)},
                 block.count);
  }

  void Broadcast(size_t move) {
    Copy(Output(self_, move), Input(0, move), ElementCount(outputs_[move].shape) * Width(move));
  }

  const plan::Collective collective_;
  const std::vector<plan::View> outputs_;
  const size_t size_;
  const size_t self_;
  Rendezvous& place_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
};

// Sends and receives. Whichever end of a message comes second copies it, so no message waits for
// another, and one to the rank itself needs no special case.
class ExchangeTask final : public Task {
 public:
  ExchangeTask(Hub& hub, int64_t rank, const plan::Instruction& instruction) {
    const auto& collective = std::get<plan::Collective>(instruction.operation);
    const plan::Collective::Move& move = collective.moves.front();
    for (const Message& send : move.sends) {
      const int64_t width = ByteWidth(instruction.inputs.front().type);
      ends_.push_back({&hub.Find(collective, {rank, send.peer}), kSender, send.offset * width,
                       send.count * width});
    }
    for (const Message& receive : move.receives) {
      const int64_t width = ByteWidth(instruction.outputs.front().type);
      ends_.push_back({&hub.Find(collective, {receive.peer, rank}), kReceiver,
                       receive.offset * width, receive.count * width});
    }
  }

  absl::Status Issue(const Operands& operands, StreamHandle /*stream*/) override {
    for (End& end : ends_) {
      end.place->post(end.side) = {&operands, end.offset};
      const Rendezvous::Arrival arrival = end.place->Arrive();
      end.round = arrival.round;
      if (!arrival.last) continue;
      const Rendezvous::Post& from = end.place->post(kSender);
      const Rendezvous::Post& to = end.place->post(kReceiver);
      Copy(to.operands->outputs.front() + to.offset, from.operands->inputs.front() + from.offset,
           end.bytes);
      end.place->Release();
    }
    for (const End& end : ends_) ABSL_RETURN_IF_ERROR(end.place->Await(end.round));
    return absl::OkStatus();
  }

 private:
  static constexpr size_t kSender = 0;
  static constexpr size_t kReceiver = 1;

  struct End {
    Rendezvous* place = nullptr;
    size_t side = kSender;
    int64_t offset = 0;
    int64_t bytes = 0;
    uint64_t round = 0;
  };

  std::vector<End> ends_;
};

class InProcessTransport final : public Transport {
 public:
  InProcessTransport(std::shared_ptr<Hub> hub, int64_t rank) : hub_(std::move(hub)), rank_(rank) {}

  absl::StatusOr<std::unique_ptr<Task>> Prepare(const plan::Instruction& instruction) override {
    switch (std::get<plan::Collective>(instruction.operation).kind) {
      case proto::ALL_REDUCE:
      case proto::ALL_GATHER:
      case proto::REDUCE_SCATTER:
      case proto::BROADCAST:
        return std::make_unique<GroupTask>(*hub_, rank_, instruction);
      case proto::SEND_RECV:
      case proto::ALL_TO_ALL:
      case proto::PERMUTE:
        return std::make_unique<ExchangeTask>(*hub_, rank_, instruction);
      default:
        return absl::UnimplementedError("the in-process transport lacks this kind of collective");
    }
  }

  void Abort() override { hub_->Abort(); }

 private:
  std::shared_ptr<Hub> hub_;
  int64_t rank_;
};

}  // namespace

std::vector<std::unique_ptr<Transport>> CreateInProcessTransports(int64_t ranks) {
  const auto hub = std::make_shared<Hub>();
  std::vector<std::unique_ptr<Transport>> transports;
  transports.reserve(ranks);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    transports.push_back(std::make_unique<InProcessTransport>(hub, rank));
  }
  return transports;
}

}  // namespace apcc::runtime
