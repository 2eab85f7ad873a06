// Random programs and jobs: odd shapes, careless annotations, and one or two meshes.
#ifndef APCC_TESTS_PROPERTY_RANDOM_CASE_H_
#define APCC_TESTS_PROPERTY_RANDOM_CASE_H_

#include "proto/job.pb.h"
#include "proto/program.pb.h"
#include "tests/property/recipe.h"

namespace apcc {

struct RandomCase {
  proto::Program program;
  proto::Job job;
  // It has micro-batches, and a step that was free to mix their rows.
  bool may_couple_examples = false;
};

// Shortens the recipe's tapes to the choices that it made.
RandomCase MakeCase(Recipe& recipe);

}  // namespace apcc

#endif  // APCC_TESTS_PROPERTY_RANDOM_CASE_H_
