// The tests that every Transport must pass, on the back end that it goes with.
//
//   INSTANTIATE_TEST_SUITE_P(InProcess, TransportConformance, testing::Values(&MakeRanks));
#ifndef APCC_RUNTIME_TRANSPORT_CONFORMANCE_H_
#define APCC_RUNTIME_TRANSPORT_CONFORMANCE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "gtest/gtest.h"
#include "runtime/rank.h"

namespace apcc::runtime {

// Takes the programs of a world of up to four ranks, and gives those ranks that run in this
// process: all, one or none. Each test fills and checks only those.
using RankFactory = absl::StatusOr<std::vector<Rank>> (*)(std::vector<plan::RankProgram> programs);

class TransportConformance : public testing::TestWithParam<RankFactory> {};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TRANSPORT_CONFORMANCE_H_
