// A base for tests that draw an instruction from a seed.
#ifndef APCC_RUNTIME_CONFORMANCE_RANDOM_CHOICES_H_
#define APCC_RUNTIME_CONFORMANCE_RANDOM_CHOICES_H_

#include <cstddef>
#include <random>
#include <vector>

namespace apcc::runtime {

class RandomChoices {
 protected:
  explicit RandomChoices(int seed) : random_(seed) {}

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool OneIn(int chances) { return Below(chances) == 0; }
  template <typename T>
  T OneOf(const std::vector<T>& choices) {
    return choices[Below(choices.size())];
  }

  std::mt19937 random_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CONFORMANCE_RANDOM_CHOICES_H_
