// Does with an input what a user would do next, so that what a loader lets through is tried too.
// Work that is merely large is left out: benchmarks/refusals.py tries the limits.
#ifndef APCC_TESTS_FUZZ_EXERCISE_H_
#define APCC_TESTS_FUZZ_EXERCISE_H_

#include <cstddef>
#include <string>

#include "ir/plan/plan.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"
#include "runtime/session_options.h"

namespace apcc::fuzz {

// tests/fuzz/model.txtpb. Fuzzers start in the repository's root.
const proto::Program& FixedModel();

// Prices a verified plan, and runs a step of it.
void ExercisePlan(const plan::Plan& plan, runtime::SessionOptions options = {});
void ExerciseJob(const proto::Program& program, const proto::Job& job);
// Reads the file, and compiles it in one of several ways. Any number is a `way`.
void ExerciseModel(const std::string& path, size_t way);

}  // namespace apcc::fuzz

#endif  // APCC_TESTS_FUZZ_EXERCISE_H_
