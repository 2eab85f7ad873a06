#include "support/names/names.h"

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <tuple>

#include "absl/container/flat_hash_set.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace apcc {
namespace {

constexpr size_t kMaxSuggestions = 3;
// Bounds the quadratic work on absurdly long names. Their ends tell them apart best.
constexpr size_t kMaxCompared = 200;

std::string_view Tail(std::string_view text) {
  return text.substr(text.size() - std::min(text.size(), kMaxCompared));
}

// How far names are from matching one pattern.
class GlobDistance {
 public:
  explicit GlobDistance(std::string_view pattern)
      : pattern_(absl::AsciiStrToLower(Tail(pattern))) {}

  // The fewest edits after which the pattern matches `name`, ignoring case. Leaving out the start
  // or the end of the name, as in "c_fc.weight" for "h.0.c_fc.weight", is one edit.
  int To(std::string_view name) {
    name = Tail(name);
    // row_[j]: the edits with which the pattern so far matches the first j characters.
    row_.assign(name.size() + 1, 1);
    row_[0] = 0;
    for (const char wanted : pattern_) {
      if (wanted == '*') {
        std::partial_sum(row_.begin(), row_.end(), row_.begin(),
                         [](int a, int b) { return std::min(a, b); });
        continue;
      }
      int diagonal = row_[0]++;
      for (size_t j = 1; j < row_.size(); ++j) {
        const int replaced = diagonal + (wanted == absl::ascii_tolower(name[j - 1]) ? 0 : 1);
        diagonal = row_[j];
        row_[j] = std::min({replaced, row_[j] + 1, row_[j - 1] + 1});
      }
    }
    return std::min(row_.back(), std::ranges::min(row_) + 1);
  }

 private:
  std::string pattern_;
  std::vector<int> row_;
};

// The bytes of the printable UTF-8 character that starts `text`, or 0.
size_t PrintableLength(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return absl::ascii_isprint(lead) ? 1 : 0;
  if (lead < 0xc2 || lead > 0xf4) return 0;
  const size_t length = 2 + (lead >= 0xe0 ? 1 : 0) + (lead >= 0xf0 ? 1 : 0);
  if (text.size() < length) return 0;
  uint32_t code = lead & (0xffU >> (length + 1));
  for (size_t i = 1; i < length; ++i) {
    const auto next = static_cast<uint8_t>(text[i]);
    if ((next & 0xc0) != 0x80) return 0;
    code = code << 6 | (next & 0x3f);
  }
  // The least code of each length. For two bytes, this also rules out the C1 controls.
  constexpr uint32_t kLeast[] = {0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= kLeast[length - 2] && code <= 0x10ffff && !surrogate ? length : 0;
}

}  // namespace

bool MatchesGlob(std::string_view pattern, std::string_view name) {
  const size_t first_star = pattern.find('*');
  if (first_star == std::string_view::npos) return pattern == name;
  const std::string_view prefix = pattern.substr(0, first_star);
  const std::string_view suffix = pattern.substr(pattern.rfind('*') + 1);
  if (name.size() < prefix.size() + suffix.size() || !name.starts_with(prefix) ||
      !name.ends_with(suffix)) {
    return false;
  }
  name = name.substr(prefix.size(), name.size() - prefix.size() - suffix.size());
  pattern = pattern.substr(prefix.size(), pattern.size() - prefix.size() - suffix.size());
  // The earliest place of each piece leaves the most for the rest, so nothing is tried twice.
  for (pattern.remove_prefix(1); !pattern.empty();) {
    const std::string_view piece = pattern.substr(0, pattern.find('*'));
    const size_t at = name.find(piece);
    if (at == std::string_view::npos) return false;
    name.remove_prefix(at + piece.size());
    pattern.remove_prefix(piece.size() + 1);
  }
  return true;
}

std::vector<std::string> NearestNames(std::string_view pattern, absl::Span<const std::string> names,
                                      int max_edits) {
  GlobDistance distance(pattern);
  // Of names that need as many edits, the shorter has less that the pattern does not explain.
  std::vector<std::tuple<int, size_t, size_t>> ranked;
  absl::flat_hash_set<std::string_view> seen;
  for (size_t i = 0; i < names.size(); ++i) {
    if (!seen.insert(names[i]).second) continue;
    ranked.emplace_back(distance.To(names[i]), names[i].size(), i);
  }
  const size_t count = std::min(ranked.size(), kMaxSuggestions);
  std::ranges::partial_sort(ranked, ranked.begin() + static_cast<ptrdiff_t>(count));
  std::vector<std::string> nearest;
  for (const auto& [edits, length, index] : absl::MakeSpan(ranked).first(count)) {
    if (edits > std::min(max_edits, std::get<0>(ranked.front()) + 1)) break;
    nearest.push_back(names[index]);
  }
  return nearest;
}

std::string DidYouMean(std::string_view pattern, absl::Span<const std::string> names,
                       int max_edits) {
  const std::vector<std::string> nearest = NearestNames(pattern, names, max_edits);
  if (nearest.empty()) return "";
  std::string text = absl::StrCat("; did you mean ", Quoted(nearest.front()));
  for (size_t i = 1; i < nearest.size(); ++i) {
    absl::StrAppend(&text, i + 1 == nearest.size() ? " or " : ", ", Quoted(nearest[i]));
  }
  return text + "?";
}

std::string Printable(std::string_view text) {
  std::string result;
  while (!text.empty()) {
    const size_t length = PrintableLength(text);
    if (length == 0) {
      absl::StrAppendFormat(&result, "\\x%02x", static_cast<uint8_t>(text[0]));
    } else {
      result.append(text.substr(0, length));
    }
    text.remove_prefix(std::max<size_t>(length, 1));
  }
  return result;
}

std::string Quoted(std::string_view name) { return absl::StrCat("'", Printable(name), "'"); }

}  // namespace apcc
