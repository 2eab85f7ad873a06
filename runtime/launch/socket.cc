#include "runtime/launch/socket.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "support/names/names.h"

namespace apcc::launch {
namespace {

Descriptor OpenSocket(int family) {
  return Descriptor(socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

// Leaves the cause of a failure in errno.
template <typename SocketAddress>
bool BindAndListen(const Descriptor& socket, const SocketAddress& address) {
  // The last job's connections may still linger on the port.
  const int on = 1;
  return socket.is_open() &&
         setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
         bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

}  // namespace

absl::StatusOr<Descriptor> Listen(bool loopback_only, int port) {
  if (!loopback_only) {
    // This one serves IPv4 as well, on a host that has IPv6 at all.
    Descriptor socket = OpenSocket(AF_INET6);
    const int off = 0;
    if (setsockopt(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off) == 0 &&
        BindAndListen(socket, sockaddr_in6{.sin6_family = AF_INET6, .sin6_port = htons(port)})) {
      return socket;
    }
  }
  Descriptor socket = OpenSocket(AF_INET);
  const in_addr host{htonl(loopback_only ? INADDR_LOOPBACK : INADDR_ANY)};
  if (BindAndListen(socket, sockaddr_in{AF_INET, htons(port), host})) return socket;
  const std::string cause = std::generic_category().message(errno);
  return absl::UnavailableError(absl::StrCat("cannot listen for the other ranks on port ", port,
                                             ": ", cause, "; APCC_PORT names another"));
}

int PortOf(const Descriptor& listener) {
  // The port has the same offset in both families.
  sockaddr_in6 address{};
  socklen_t length = sizeof address;
  getsockname(listener.get(), reinterpret_cast<sockaddr*>(&address), &length);
  return ntohs(address.sin6_port);
}

absl::StatusOr<std::vector<Address>> Resolve(const std::string& host, int port) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &list)) {
    return absl::Status(
        error == EAI_AGAIN ? absl::StatusCode::kUnavailable : absl::StatusCode::kNotFound,
        absl::StrCat("cannot find rank 0's host ", Quoted(host), ": ", gai_strerror(error),
                     "; set MASTER_ADDR to its address"));
  }
  std::vector<Address> addresses;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    Address& address = addresses.emplace_back();
    address.length = entry->ai_addrlen;
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(list);
  return addresses;
}

absl::StatusOr<Descriptor> StartConnecting(const Address& address) {
  Descriptor socket = OpenSocket(address.storage.ss_family);
  const auto* target = reinterpret_cast<const sockaddr*>(&address.storage);
  if (socket.is_open() &&
      (connect(socket.get(), target, address.length) == 0 || errno == EINPROGRESS)) {
    return socket;
  }
  return absl::UnavailableError(std::generic_category().message(errno));
}

std::vector<std::string> OutwardAddresses() {
  std::vector<std::string> addresses;
  ifaddrs* list = nullptr;
  if (getifaddrs(&list) != 0) return addresses;
  for (const ifaddrs* entry = list; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & (IFF_UP | IFF_LOOPBACK)) != IFF_UP) {
      continue;
    }
    const int family = entry->ifa_addr->sa_family;
    const auto* v4 = reinterpret_cast<const sockaddr_in*>(entry->ifa_addr);
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (family == AF_INET) {
      addresses.emplace_back(inet_ntop(family, &v4->sin_addr, text.data(), text.size()));
    } else if (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr)) {
      addresses.emplace_back(inet_ntop(family, &v6->sin6_addr, text.data(), text.size()));
    }
  }
  freeifaddrs(list);
  return addresses;
}

}  // namespace apcc::launch
