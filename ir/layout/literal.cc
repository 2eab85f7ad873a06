#include "ir/layout/literal.h"

#include "ir/layout/element_type.h"
#include "support/errors.h"

namespace apcc {

absl::StatusOr<std::string> LiteralBytes(const proto::Literal& literal) {
  const ElementType type = literal.type();
  const int64_t width = ByteWidth(type);
  if (width == 0) return Invalid("the values have no element type");
  int64_t expected = width;
  for (int64_t size : literal.shape()) {
    if (size < 0 || __builtin_mul_overflow(expected, size, &expected)) {
      return Invalid(TypeName(type, literal.shape()), " is not a possible shape");
    }
  }
  if (int{!literal.raw().empty()} + int{!literal.floats().empty()} + int{!literal.ints().empty()} >
      1) {
    return Invalid("give values in only one of floats, ints and raw");
  }

  std::string bytes(literal.raw());
  auto append = [&] {
    bytes.resize(bytes.size() + width);
    return &bytes[bytes.size() - width];
  };
  for (double value : literal.floats()) StoreDouble(type, value, append());
  for (int64_t value : literal.ints()) StoreInt(type, value, append());
  if (std::ssize(bytes) != expected && std::ssize(bytes) != width) {
    return Invalid(TypeName(type, literal.shape()), " needs ", expected / width, " values, but ",
                   std::ssize(bytes) / width, " are given");
  }
  return bytes;
}

}  // namespace apcc
