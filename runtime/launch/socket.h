// TCP sockets. None of them blocks, or is inherited by another program.
#ifndef APCC_RUNTIME_LAUNCH_SOCKET_H_
#define APCC_RUNTIME_LAUNCH_SOCKET_H_

#include <sys/socket.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "runtime/launch/descriptor.h"

namespace apcc::launch {

inline constexpr char kLoopback[] = "127.0.0.1";

struct Address {
  sockaddr_storage storage{};
  socklen_t length = 0;
};

// Port 0 takes any that is free.
absl::StatusOr<Descriptor> Listen(bool loopback_only, int port);
int PortOf(const Descriptor& listener);

// `host` is a name or a number.
absl::StatusOr<std::vector<Address>> Resolve(const std::string& host, int port);
// The first read tells whether it has failed.
absl::StatusOr<Descriptor> StartConnecting(const Address& address);

// The numbers by which other hosts may reach this one.
std::vector<std::string> OutwardAddresses();

}  // namespace apcc::launch

#endif  // APCC_RUNTIME_LAUNCH_SOCKET_H_
