#include "runtime/random_initializer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <string_view>

#include "ir/layout/random.h"

namespace apcc::runtime {
namespace {

// FNV-1a. Unlike the libraries' hashes, it is the same in every build and run.
uint64_t HashName(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

// shift + scale * x, where x is standard normal or uniform on (0, 1).
class Random final : public Initializer {
 public:
  enum class Kind : uint8_t { kUniform, kNormal };

  Random(const TensorSpec& tensor, uint64_t seed, Kind kind, double shift, double scale)
      : type_(tensor.type),
        seed_(seed),
        sequence_(HashName(tensor.name)),
        kind_(kind),
        shift_(shift),
        scale_(scale) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    const size_t width = ByteWidth(type_);
    Block block{};
    for (size_t at = 0, index = first; at < space.size(); at += width, ++index) {
      if (at == 0 || index % block.size() == 0) block = Draw(index / block.size());
      StoreDouble(type_, shift_ + scale_ * block[index % block.size()], &space[at]);
    }
    return {space.data(), space.size()};
  }

 private:
  using Block = std::array<double, 4>;

  Block Draw(uint64_t index) const {
    Block block;
    std::ranges::transform(Philox(seed_, sequence_, index), block.begin(),
                           [](uint32_t word) { return (word + 0.5) * 0x1p-32; });
    if (kind_ == Kind::kUniform) return block;
    for (size_t i = 0; i < block.size(); i += 2) {  // The Box-Muller transform.
      const double radius = std::sqrt(-2 * std::log(block[i]));
      const double angle = 2 * std::numbers::pi * block[i + 1];
      block[i] = radius * std::cos(angle);
      block[i + 1] = radius * std::sin(angle);
    }
    return block;
  }

  ElementType type_;
  uint64_t seed_;
  uint64_t sequence_;
  Kind kind_;
  double shift_;
  double scale_;
};

}  // namespace

std::shared_ptr<const Initializer> NormalInitializer(const TensorSpec& tensor, uint64_t seed,
                                                     double mean, double stddev) {
  return std::make_shared<Random>(tensor, seed, Random::Kind::kNormal, mean, stddev);
}

std::shared_ptr<const Initializer> UniformInitializer(const TensorSpec& tensor, uint64_t seed,
                                                      double low, double high) {
  return std::make_shared<Random>(tensor, seed, Random::Kind::kUniform, low, high - low);
}

}  // namespace apcc::runtime
