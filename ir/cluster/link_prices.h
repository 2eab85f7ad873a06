// The time of a collective over given links, by NCCL's algorithms and protocols. Private to
// //ir/cluster.
#ifndef APCC_IR_CLUSTER_LINK_PRICES_H_
#define APCC_IR_CLUSTER_LINK_PRICES_H_

#include <cstdint>

#include "ir/cluster/cluster.h"
#include "proto/cluster.pb.h"

namespace apcc {

// A proto::Link, with its efficiencies applied.
struct LinkRates {
  static LinkRates Of(const proto::Link& link, int64_t devices_per_node);
  // Makes each figure the worse of the two.
  void SlowTo(const LinkRates& other);

  proto::Link::Kind kind = proto::Link::PLAIN;
  double bytes_per_second = 0;
  double exchange_bytes_per_second = 0;
  double hop_seconds = 0;
  double start_seconds = 0;
  bool switch_reduces = false;
  double adapters = 1;
};

// The links of a group or an exchange. The network's bandwidths are only the part that it gets.
struct Route {
  LinkRates local;
  LinkRates network;
  double launch_seconds = 0;
};

LinkTime FastestCollective(const Route& route, proto::CollectiveKind kind,
                           const GroupSpread& spread, double bytes);
// These have one latency, whatever the size.
LinkTime PlainRing(const Route& route, proto::CollectiveKind kind, const GroupSpread& spread,
                   double bytes);
LinkTime DirectExchange(const Route& route, double local_bytes, double network_bytes);

}  // namespace apcc

#endif  // APCC_IR_CLUSTER_LINK_PRICES_H_
