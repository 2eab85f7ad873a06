#include "runtime/float_conversion.h"

#include <cstring>
#include <string>
#include <utility>

#include "hwy/base.h"

namespace apcc::runtime {
namespace {

using SharedInitializer = std::shared_ptr<const Initializer>;

template <typename From, typename To>
class Conversion final : public Initializer {
 public:
  explicit Conversion(SharedInitializer source) : source_(std::move(source)) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    const size_t count = space.size() / sizeof(To);
    std::string own_space(count * sizeof(From), '\0');
    const std::string_view bytes = source_->Read(first, absl::MakeSpan(own_space));
    for (size_t i = 0; i < count; ++i) {
      From given;
      std::memcpy(static_cast<void*>(&given), &bytes[i * sizeof(From)], sizeof(From));
      const auto held = hwy::ConvertScalarTo<To>(hwy::ConvertScalarTo<float>(given));
      std::memcpy(&space[i * sizeof(To)], &held, sizeof(To));
    }
    return {space.data(), space.size()};
  }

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
