// The clusters of a sweep: each kind at each size, with its price.
#ifndef APCC_COMPILER_SWEEP_CANDIDATES_H_
#define APCC_COMPILER_SWEEP_CANDIDATES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "proto/job.pb.h"

namespace apcc::sweep {

struct Price {
  // A glob, matched against a candidate's kind and its name.
  std::string pattern;
  double per_device_hour = 0;
};

struct Request {
  // As --cluster. Default: the job's.
  std::vector<std::string> clusters;
  // Numbers of devices, for each cluster but a preset that states its own size.
  std::vector<int64_t> sizes;
  // The last match wins.
  std::vector<Price> prices;
};

struct Candidate {
  // "h100", or the path of a file.
  std::string kind;
  // "h100:4x8".
  std::string name;
  int64_t devices = 0;
  std::optional<double> price_per_device_hour;
  // The sweep's, on this cluster.
  proto::Job job;
};

// In the order of the request, and none twice. Fails on a cluster that cannot be read or cannot
// have a size, and on a price that is for none of them.
absl::StatusOr<std::vector<Candidate>> CandidatesOf(const proto::Job& job, const Request& request);

}  // namespace apcc::sweep

#endif  // APCC_COMPILER_SWEEP_CANDIDATES_H_
