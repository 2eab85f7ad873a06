// How any rank but 0 reaches the hub, and so becomes a member.

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/launch/role.h"
#include "runtime/launch/socket.h"
#include "support/errors.h"

namespace apcc::launch {
namespace {

constexpr absl::Duration kLongestRetry = absl::Seconds(1);

// Finds the hub among addresses that may lead nowhere, to another program, or to another job. Only
// one connection at a time says hello, since several may lead to the hub.
class Caller {
 public:
  Caller(const std::vector<Address>& addresses, Shared& shared) : shared_(shared) {
    for (const Address& address : addresses) lines_.push_back({address});
  }

  // Null until the hub has welcomed this rank.
  absl::StatusOr<std::unique_ptr<Role>> Try(absl::Duration now) {
    for (size_t i = 0; i < lines_.size() && !chosen_; ++i) {
      if (!lines_[i].connection && now >= lines_[i].retry) Dial(i, now);
    }
    for (uint64_t i : shared_.poller.Wait(kTick)) {
      if (!lines_[i].connection) continue;
      Connection& connection = *lines_[i].connection;
      connection.Pump();
      const std::optional<Message> message = connection.Next();
      if (!message) {
        if (!connection.breakage().empty()) HangUp(i, connection.breakage());
      } else if (!chosen_) {
        OnGreeting(i, *message);
      } else if (message->kind == Kind::kWelcome) {
        return MakeMember(std::move(connection), message->body, shared_);
      } else {
        return Invalid("cannot join the job: ", message->body);
      }
    }
    return nullptr;
  }

  const std::string& last_cause() const { return last_cause_; }

 private:
  struct Line {
    Address address;
    std::optional<Connection> connection;
    absl::Duration retry;
  };

  void Dial(size_t i, absl::Duration now) {
    lines_[i].retry = now + std::clamp(now / 8, kTick, kLongestRetry);
    absl::StatusOr<Descriptor> socket = StartConnecting(lines_[i].address);
    if (socket.ok()) {
      lines_[i].connection.emplace(*std::move(socket), shared_.poller, i);
    } else {
      last_cause_ = socket.status().message();
    }
  }

  void HangUp(size_t i, std::string_view cause) {
    last_cause_ = cause;
    lines_[i].connection.reset();
    chosen_ = false;
  }

  void OnGreeting(size_t i, const Message& message) {
    const Hello& self = shared_.membership.self;
    if (message.kind != Kind::kGreeting || message.body != GreetingFor(self.token)) {
      return HangUp(i, "Another job answers there, or one with another token");
    }
    for (size_t other = 0; other < lines_.size(); ++other) {
      if (other != i) lines_[other].connection.reset();
    }
    chosen_ = true;
    lines_[i].connection->Trust();
    lines_[i].connection->Send(MakeFrame(Kind::kHello, Encode(self)));
  }

  Shared& shared_;
  std::vector<Line> lines_;
  // Whether the one line that is open has said hello.
  bool chosen_ = false;
  std::string last_cause_ = "No answer";
};

}  // namespace

absl::StatusOr<std::unique_ptr<Role>> JoinHub(const std::vector<std::string>& hosts, int port,
                                              Shared& shared) {
  const absl::Duration timeout = shared.membership.timeout;
  std::vector<Address> addresses;
  for (const std::string& host : hosts) {
    ABSL_ASSIGN_OR_RETURN(const std::vector<Address> resolved, Resolve(host, port));
    addresses.insert(addresses.end(), resolved.begin(), resolved.end());
  }
  Caller caller(addresses, shared);
  Stopwatch stopwatch;
  for (absl::Duration now; now < timeout; now = stopwatch.Read()) {
    ABSL_ASSIGN_OR_RETURN(std::unique_ptr<Role> member, caller.Try(now));
    if (member != nullptr) return member;
  }
  return absl::DeadlineExceededError(
      absl::StrCat("rank ", shared.membership.self.rank, " could not reach rank 0 within ",
                   FormatDuration(timeout), ", on port ", port, " of ",
                   absl::StrJoin(hosts, " or "), ": ", caller.last_cause()));
}

}  // namespace apcc::launch
