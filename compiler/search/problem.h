// What a search is given.
#ifndef APCC_COMPILER_SEARCH_PROBLEM_H_
#define APCC_COMPILER_SEARCH_PROBLEM_H_

#include <cstdint>

#include "compiler/search/ways.h"
#include "ir/cluster/cluster.h"
#include "proto/job.pb.h"

namespace apcc::search {

struct Problem {
  const Model& model;
  const Ways& ways;
  proto::Job job;
  Cluster cluster;
  int64_t devices = 1;

  // A small model's plans differ by launches and latencies, which only the estimator knows, and
  // they compile in milliseconds.
  bool IsSmall() const { return model.unfolded_ops <= 120; }
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_PROBLEM_H_
