#include "tests/property/recipe.h"

#include <algorithm>
#include <array>
#include <random>

namespace apcc {
namespace {

// More than any step reads.
constexpr size_t kTapeLength = 256;
constexpr size_t kFixedTapes = 5;

Tape& TapeAt(Recipe& recipe, size_t index) {
  if (index < recipe.steps.size()) return recipe.steps[index];
  const std::array<Tape*, kFixedTapes> fixed = {&recipe.outputs, &recipe.input, &recipe.job,
                                                &recipe.training, &recipe.pipeline};
  return *fixed[index - recipe.steps.size()];
}

}  // namespace

Recipe RandomRecipe(uint32_t seed) {
  std::mt19937 random(seed);
  Recipe recipe;
  recipe.steps.resize(1 + random() % 9);
  for (size_t t = 0; t < recipe.steps.size() + kFixedTapes; ++t) {
    TapeAt(recipe, t).resize(kTapeLength);
    std::ranges::generate(TapeAt(recipe, t), std::ref(random));
  }
  return recipe;
}

Recipe Shrink(Recipe recipe, absl::FunctionRef<bool(Recipe&)> fails) {
  bool shrank = false;
  auto attempt = [&](absl::FunctionRef<void(Recipe&)> change) {
    Recipe simpler = recipe;
    change(simpler);
    if (!fails(simpler)) return;
    recipe = std::move(simpler);
    shrank = true;
  };
  do {
    shrank = false;
    for (auto s = std::ssize(recipe.steps); s-- > 0;) {
      attempt([&](Recipe& r) { r.steps.erase(r.steps.begin() + s); });
    }
    for (size_t t = 0; t < recipe.steps.size() + kFixedTapes; ++t) {
      for (size_t i = 0; i < TapeAt(recipe, t).size(); ++i) {
        if (TapeAt(recipe, t)[i] != 0) attempt([&](Recipe& r) { TapeAt(r, t)[i] = 0; });
      }
    }
  } while (shrank);
  return recipe;
}

int64_t Choices::Below(int64_t limit) {
  if (next_ == tape_.size()) tape_.push_back(0);
  return tape_[next_++] %= static_cast<uint32_t>(limit);
}

}  // namespace apcc
