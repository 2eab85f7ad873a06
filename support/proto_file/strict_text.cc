#include "support/proto_file/strict_text.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "support/byte_size.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/proto_file/tokens.h"

namespace apcc {
namespace {

enum class Quantity : uint8_t { kOther, kSize, kRate };

// JSON may have either spelling of a name.
Quantity QuantityOf(std::string_view field) {
  if (field.ends_with("bytes") || field.ends_with("Bytes")) return Quantity::kSize;
  const bool is_rate =
      field.ends_with("bytes_per_second") || absl::EndsWithIgnoreCase(field, "BytesPerSecond");
  return is_rate ? Quantity::kRate : Quantity::kOther;
}

bool BeginsAsNumber(std::string_view text) {
  return !text.empty() && (absl::ascii_isdigit(text.front()) || text.front() == '.');
}

// The string, or the number and its unit, with which `text` begins.
std::string_view FirstValue(std::string_view text) {
  size_t end = FirstToken(text).size();
  if (!BeginsAsNumber(text)) return text.substr(0, end);
  const size_t next = text.find_first_not_of(" \t", end);
  if (next != std::string_view::npos && absl::ascii_isalpha(text[next])) {
    const size_t word_end = next + FirstToken(text.substr(next)).size();
    // Otherwise the word names the next field.
    if (SkipBlanks(text.substr(word_end)).substr(0, 1).find_first_of(":{<[") != 0) end = word_end;
  }
  if (text.substr(end).starts_with("/s")) end += 2;
  return text.substr(0, end);
}

// Whether Protobuf reads it rightly, or refuses it rightly, as it stands.
bool NeedsNoConversion(std::string_view value, Quantity quantity) {
  if (!BeginsAsNumber(value) || absl::StartsWithIgnoreCase(value, "0x")) return true;
  if (std::ranges::all_of(value, absl::ascii_isdigit)) return true;
  double number = 0;
  if (quantity == Quantity::kSize) {
    return absl::SimpleAtod(value, &number) && number != std::floor(number);
  }
  // A text proto's float may end in "f".
  return absl::SimpleAtod(absl::StripSuffix(absl::AsciiStrToLower(value), "f"), &number);
}

absl::StatusOr<std::string> AsNumber(std::string_view written, Quantity quantity) {
  const std::string_view value = absl::StripAsciiWhitespace(Unquoted(written));
  if (NeedsNoConversion(value, quantity)) return std::string(written);
  const bool is_rate = quantity == Quantity::kRate;
  const std::string_view size = is_rate ? absl::StripSuffix(value, "/s") : value;
  // Networks are sold in bits, so here the case matters.
  if (is_rate && !size.ends_with('B')) {
    return Invalid(Quoted(value),
                   " is not in bytes per second; write it as in 50GB/s, which is 400 Gb/s");
  }
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, ByteSizeFromText(size));
  return absl::StrCat(bytes);
}

bool EndsValue(std::string_view token) {
  return !token.empty() && token != "," && token != ":" && DepthChange(token) <= 0;
}

bool BeginsWithClosingBracket(std::string_view text) {
  return !text.empty() && DepthChange(text) < 0;
}

}  // namespace

std::string LineAt(std::string_view text, size_t offset) {
  return absl::StrCat(1 + std::ranges::count(text.substr(0, offset), '\n'));
}

std::optional<TextFault> MakeStrict(std::string_view text, std::string& strict) {
  strict.reserve(text.size());
  const std::optional<size_t> too_deep = FindDeepNesting(text);
  // The last two tokens that were not blank.
  std::string_view previous;
  std::string_view field;
  for (size_t at = 0; at < too_deep.value_or(text.size());) {
    const std::string_view rest = text.substr(at);
    std::string_view token = FirstToken(rest);
    if (IsBlank(token)) {
      for (const char c : token) strict += absl::ascii_isspace(c) ? c : ' ';
      at += token.size();
      continue;
    }
    const Quantity quantity = previous == ":" ? QuantityOf(Unquoted(field)) : Quantity::kOther;
    if (quantity != Quantity::kOther) {
      token = FirstValue(rest);
      const absl::StatusOr<std::string> number = AsNumber(token, quantity);
      if (!number.ok()) {
        return TextFault{LineAt(text, at),
                         absl::StrCat(Unquoted(field), ": ", number.status().message())};
      }
      strict += *number;
    } else if (token == "," && EndsValue(previous) &&
               BeginsWithClosingBracket(SkipBlanks(rest.substr(1)))) {
      strict += ' ';
    } else {
      strict += token;
    }
    at += token.size();
    field = previous;
    previous = token;
  }
  if (!too_deep) return std::nullopt;
  return TextFault{LineAt(text, *too_deep),
                   absl::StrCat("brackets are nested deeper than the limit of ", kMaxNesting)};
}

}  // namespace apcc
