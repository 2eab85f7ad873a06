// Names a job's parallelism in a few words.
#ifndef APCC_COMPILER_SEARCH_DESCRIBE_JOB_H_
#define APCC_COMPILER_SEARCH_DESCRIBE_JOB_H_

#include <string>

#include "proto/job.pb.h"

namespace apcc::search {

// As in "pp=4,dp=2,tp=8, zero-bubble, 32 micro-batches, ZeRO 1".
std::string DescribeJob(const proto::Job& job);

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_DESCRIBE_JOB_H_
