#include "passes/support/cluster_option.h"

#include <utility>

#include "absl/log/check.h"
#include "google/protobuf/text_format.h"
#include "proto/cluster.pb.h"
#include "support/errors.h"

namespace apcc {

std::string ClusterToOption(const Cluster& cluster) {
  std::string text;
  CHECK(google::protobuf::TextFormat::PrintToString(cluster.message(), &text));
  return text;
}

absl::StatusOr<Cluster> ClusterFromOption(std::string_view text) {
  if (text.find('{') == std::string_view::npos) return Cluster::Preset(text, Mesh::kMaxRanks);
  proto::Cluster message;
  if (!google::protobuf::TextFormat::ParseFromString(text, &message)) {
    return Invalid("the cluster option is neither a preset nor a Cluster");
  }
  return Cluster::Create(std::move(message));
}

}  // namespace apcc
