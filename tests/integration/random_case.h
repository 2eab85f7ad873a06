// Seeded random programs and jobs: odd shapes, careless annotations, and one or two meshes.
#ifndef APCC_TESTS_INTEGRATION_RANDOM_CASE_H_
#define APCC_TESTS_INTEGRATION_RANDOM_CASE_H_

#include <cstdint>

#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

struct RandomCase {
  proto::Program program;
  proto::Job job;
};

// The program is in f64, so that a difference from the oracle is never rounding.
RandomCase MakeRandomCase(uint32_t seed);

}  // namespace apcc

#endif  // APCC_TESTS_INTEGRATION_RANDOM_CASE_H_
