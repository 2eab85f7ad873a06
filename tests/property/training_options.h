// Random choices of what is trained and how, and of the ways to save memory.
#ifndef APCC_TESTS_PROPERTY_TRAINING_OPTIONS_H_
#define APCC_TESTS_PROPERTY_TRAINING_OPTIONS_H_

#include "absl/types/span.h"
#include "ir/layout/mesh.h"
#include "tests/property/random_case.h"
#include "tests/property/recipe.h"

namespace apcc {

// Adds them to a finished case. Its first parameter, which reaches the loss, stays trained.
void ChooseTrainingOptions(Choices c, absl::Span<const Mesh> meshes, RandomCase& test);

}  // namespace apcc

#endif  // APCC_TESTS_PROPERTY_TRAINING_OPTIONS_H_
