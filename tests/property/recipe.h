// The random choices that make a test case, kept as data so that a failure can shrink.
//
// Any recipe makes a valid case, and a choice of 0 is the plainest one. So a case shrinks by
// dropping steps and zeroing choices, with no knowledge of what they mean.
#ifndef APCC_TESTS_PROPERTY_RECIPE_H_
#define APCC_TESTS_PROPERTY_RECIPE_H_

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "absl/functional/function_ref.h"

namespace apcc {

using Tape = std::vector<uint32_t>;

struct Recipe {
  // The meshes and the job's settings.
  Tape job;
  Tape input;
  // One for each step that grows the program, with the annotations of its values.
  std::vector<Tape> steps;
  Tape outputs;
  // What is frozen, the optimizer's settings, ZeRO, recomputation and precision.
  Tape training;
  // Micro-batches, stages and the schedule.
  Tape pipeline;
};

Recipe RandomRecipe(uint32_t seed);

// The simplest recipe found that still `fails`. That may shorten the tapes to what it read.
Recipe Shrink(Recipe recipe, absl::FunctionRef<bool(Recipe&)> fails);

// Reads a tape, and leaves on it just the choices that were made.
class Choices {
 public:
  explicit Choices(Tape& tape) : tape_(tape) {}
  Choices(const Choices&) = delete;
  Choices& operator=(const Choices&) = delete;
  ~Choices() { tape_.resize(next_); }

  // 0 once the tape has run out.
  int64_t Below(int64_t limit);
  bool OneIn(int64_t count) { return Below(count) == count - 1; }
  template <typename T>
  T OneOf(std::initializer_list<T> options) {
    return options.begin()[Below(std::ssize(options))];
  }
  // Ones, primes, and fewer than most meshes have ranks.
  int64_t Size() { return OneOf<int64_t>({2, 1, 3, 4, 5, 6, 7, 8, 12}); }

 private:
  Tape& tape_;
  size_t next_ = 0;
};

}  // namespace apcc

#endif  // APCC_TESTS_PROPERTY_RECIPE_H_
