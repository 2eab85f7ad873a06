#include "support/names/name_family.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace apcc {
namespace {

constexpr size_t kMaxRanges = 3;

// A name cut at its numbers: texts[0], numbers[0], texts[1]...
struct NameParts {
  std::vector<std::string> texts = {""};
  std::vector<int64_t> numbers;
};

NameParts CutAtNumbers(std::string_view name) {
  NameParts parts;
  while (!name.empty()) {
    const std::string_view digits = name.substr(0, name.find_first_not_of("0123456789"));
    int64_t number = 0;
    // Digits that would not print back the same, such as 007, stay text.
    if (absl::SimpleAtoi(digits, &number) && absl::StrCat(number) == digits) {
      parts.numbers.push_back(number);
      parts.texts.emplace_back();
    } else {
      parts.texts.back().append(digits.empty() ? name.substr(0, 1) : digits);
    }
    name.remove_prefix(std::max<size_t>(digits.size(), 1));
  }
  return parts;
}

// "3", "{0..2,5}", or "*" if that would be long.
std::string FoldNumbers(const std::set<int64_t>& numbers) {
  if (numbers.size() == 1) return absl::StrCat(*numbers.begin());
  std::vector<std::pair<int64_t, int64_t>> ranges;
  for (const int64_t number : numbers) {
    if (ranges.empty() || ranges.back().second != number - 1) ranges.emplace_back(number, number);
    ranges.back().second = number;
  }
  if (ranges.size() > kMaxRanges) return "*";
  auto range_text = [](std::string* out, const std::pair<int64_t, int64_t>& range) {
    absl::StrAppend(out, range.first);
    if (range.second != range.first) absl::StrAppend(out, "..", range.second);
  };
  return absl::StrCat("{", absl::StrJoin(ranges, ",", range_text), "}");
}

}  // namespace

NameFamily::Key NameFamily::KeyOf(std::string_view name) { return CutAtNumbers(name).texts; }

void NameFamily::Add(std::string_view name) {
  NameParts parts = CutAtNumbers(name);
  texts_ = std::move(parts.texts);
  numbers_.resize(parts.numbers.size());
  for (size_t i = 0; i < numbers_.size(); ++i) numbers_[i].insert(parts.numbers[i]);
}

std::string NameFamily::Text() const {
  std::string text = texts_.front();
  for (size_t i = 0; i < numbers_.size(); ++i) {
    absl::StrAppend(&text, FoldNumbers(numbers_[i]), texts_[i + 1]);
  }
  return text;
}

}  // namespace apcc
