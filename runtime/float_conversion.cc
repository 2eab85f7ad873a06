#include "runtime/float_conversion.h"

#include <array>
#include <cmath>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>

#include "hwy/base.h"

namespace apcc::runtime {
namespace {

using SharedInitializer = std::shared_ptr<const Initializer>;

template <typename T>
float FloatAt(std::string_view bytes, size_t index) {
  T value;
  std::memcpy(static_cast<void*>(&value), &bytes[index * sizeof(T)], sizeof(T));
  return hwy::ConvertScalarTo<float>(value);
}

template <typename From, typename To>
class Conversion final : public Initializer {
 public:
  explicit Conversion(SharedInitializer source) : source_(std::move(source)) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    const size_t count = space.size() / sizeof(To);
    std::string own_space(count * sizeof(From), '\0');
    const std::string_view bytes = source_->Read(first, absl::MakeSpan(own_space));
    for (size_t i = 0; i < count; ++i) {
      const auto held = hwy::ConvertScalarTo<To>(FloatAt<From>(bytes, i));
      std::memcpy(&space[i * sizeof(To)], &held, sizeof(To));
    }
    return {space.data(), space.size()};
  }

  // bf16 has the exponents of f32, so only a mask's finfo.min rounds to infinity, and does no harm.
  std::optional<double> FindOverflow(int64_t first, std::string_view read) const override {
    if (!std::is_same_v<To, hwy::float16_t>) return std::nullopt;
    for (size_t i = 0; i < read.size() / sizeof(To); ++i) {
      if (!std::isinf(FloatAt<To>(read, i))) continue;
      std::array<char, sizeof(From)> space;
      const int64_t index = first + static_cast<int64_t>(i);
      const float given = FloatAt<From>(source_->Read(index, absl::MakeSpan(space)), 0);
      if (std::isfinite(given)) return given;
    }
    return std::nullopt;
  }

  void Release(Run elements) const override { source_->Release(elements); }

 private:
  SharedInitializer source_;
};

template <typename Visitor>
SharedInitializer VisitFloat(ElementType type, Visitor visit) {
  if (type == proto::F16) return visit(hwy::float16_t{});
  return type == proto::BF16 ? visit(hwy::bfloat16_t{}) : visit(float{});
}

}  // namespace

bool LoadsAs(ElementType from, ElementType to) {
  return from == to || (IsFloat(from) && IsFloat(to) && from != proto::F64 && to != proto::F64);
}

SharedInitializer Converted(SharedInitializer source, ElementType from, ElementType to) {
  if (from == to) return source;
  return VisitFloat(from, [&]<typename From>(From) {
    return VisitFloat(to, [&]<typename To>(To) -> SharedInitializer {
      return std::make_shared<Conversion<From, To>>(std::move(source));
    });
  });
}

}  // namespace apcc::runtime
