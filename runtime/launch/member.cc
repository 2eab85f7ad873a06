// The side of the control plane of any rank but 0. It leaves judging to the hub, while there is
// one.
#include <utility>

#include "runtime/launch/diagnosis.h"
#include "runtime/launch/role.h"

namespace apcc::launch {
namespace {

// Beyond the hub's settling time, for its verdict on this rank's own failure.
constexpr absl::Duration kPatience = absl::Seconds(2);

class Member final : public Role {
 public:
  Member(Connection hub, std::string hub_process, Shared& shared)
      : shared_(shared),
        membership_(shared.membership),
        hub_(std::move(hub)),
        hub_witness_{std::move(hub_process)} {
    // More may have come with the welcome.
    OnReady(0);
  }

  void Send(int64_t /*rank*/, Frame frame) override {
    if (hub_) hub_->Send(std::move(frame));
  }

  void OnReady(uint64_t /*id*/) override {
    if (!hub_) return;
    if (hub_->Pump()) heard_ = shared_.now;
    while (std::optional<Message> message = hub_->Next()) {
      if (message->kind == Kind::kData) {
        shared_.inboxes[0].push_back(std::move(message->body));
      } else if (message->kind == Kind::kHeartbeat) {
        hub_witness_.sighting = DecodeSighting(message->body).value_or(hub_witness_.sighting);
      } else if (const auto verdict = DecodeFailure(message->body);
                 verdict && message->kind == Kind::kVerdict) {
        return Conclude({verdict->status, /*is_relayed=*/true});
      }
    }
    if (hub_->breakage().empty()) return;
    hub_.reset();
    heard_ = shared_.now;
    if (membership_.is_hurried) Conclude({Died({0}, Both())});
  }

  void OnTick() override {
    if (shared_.verdict) return;
    const absl::Duration now = shared_.now;
    if (!hub_) {
      if (now - heard_ >= membership_.settling_time()) Conclude({Died({0}, Both())});
      return;
    }
    Tell();
    if (now - heard_ >= membership_.timeout) {
      Conclude({FellSilent({0}, Both(), membership_.timeout)});
    } else if (failed_ && now - *failed_ >= membership_.settling_time() + kPatience) {
      const Hello& self = membership_.self;
      Conclude({Failed({{self.rank, *shared_.own.failure()}}, Both(), self.size)});
    }
  }

  bool is_done() const override { return shared_.verdict.has_value(); }

 private:
  void Tell() {
    if (const std::optional<Failure> failure = shared_.own.failure(); failure && !failed_) {
      failed_ = shared_.now;
      hub_->Send(MakeFrame(Kind::kFailure, Encode(*failure)));
    }
    if (!has_finished_ && shared_.own.has_finished()) {
      has_finished_ = true;
      hub_->Send(MakeFrame(Kind::kFinished));
    }
    if (shared_.now >= next_heartbeat_ && !hub_->has_backlog()) {
      next_heartbeat_ = shared_.now + membership_.heartbeat();
      hub_->Send(MakeFrame(Kind::kHeartbeat, Encode(shared_.own.Sight())));
    }
  }

  Witnesses Both() {
    const Hello& self = membership_.self;
    return {{0, hub_witness_}, {self.rank, {self.process, shared_.own.Sight()}}};
  }

  void Conclude(const Verdict& verdict) {
    shared_.Conclude(verdict);
    hub_.reset();
  }

  Shared& shared_;
  const Membership& membership_;
  std::optional<Connection> hub_;
  Witness hub_witness_;
  absl::Duration heard_;
  absl::Duration next_heartbeat_;
  std::optional<absl::Duration> failed_;
  bool has_finished_ = false;
};

}  // namespace

std::unique_ptr<Role> MakeMember(Connection hub, std::string hub_process, Shared& shared) {
  return std::make_unique<Member>(std::move(hub), std::move(hub_process), shared);
}

}  // namespace apcc::launch
