#include "support/byte_size.h"

#include <cmath>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {

absl::StatusOr<int64_t> ByteSizeFromText(std::string_view text) {
  // "B" ends the others, so it is tried last.
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}, {"kB", 1e3},
      {"MB", 1e6},     {"GB", 1e9},     {"TB", 1e12},    {"B", 1}};
  std::string_view number = absl::StripAsciiWhitespace(text);
  double scale = 1;
  for (const auto& [unit, bytes] : kUnits) {
    if (!absl::EndsWithIgnoreCase(number, unit)) continue;
    number.remove_suffix(unit.size());
    scale = bytes;
    break;
  }
  double value = 0;
  if (absl::StrContainsIgnoreCase(number, 'x') || !absl::SimpleAtod(number, &value) ||
      std::isnan(value) || value < 0) {
    return Invalid(Quoted(text),
                   " is not a size; write bytes, or a number and a unit, as in 60GiB or 80GB");
  }
  const double bytes = std::round(value * scale);
  if (bytes >= 0x1p63) {
    return Invalid("the size ", Quoted(text), " is too large");
  }
  return static_cast<int64_t>(bytes);
}

}  // namespace apcc
