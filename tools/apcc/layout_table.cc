#include "tools/apcc/layout_table.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/layout/layout_text.h"
#include "support/names/names.h"
#include "support/table.h"

namespace apcc::cli {
namespace {

constexpr size_t kMaxRowsPerRole = 40;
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

// Tensors that share a row.
struct Family {
  const proto::Tensor* first = nullptr;
  std::vector<std::string> texts;
  std::vector<std::set<int64_t>> numbers;
  int64_t count = 0;

  std::string Name() const {
    std::string name = texts.front();
    for (size_t i = 0; i < numbers.size(); ++i) {
      absl::StrAppend(&name, FoldNumbers(numbers[i]), texts[i + 1]);
    }
    return Printable(name);
  }
};

std::vector<Family> FamiliesOf(const proto::Plan& plan, proto::Tensor::Role role) {
  std::vector<Family> families;
  std::map<std::tuple<std::vector<std::string>, ElementType, int, bool>, size_t> places;
  for (const proto::Tensor& tensor : plan.tensors()) {
    if (tensor.role() != role || tensor.statistic()) continue;
    const NameParts parts = CutAtNumbers(tensor.name());
    const auto [place, added] = places.try_emplace(
        {parts.texts, tensor.type(), tensor.sharding(), tensor.trained()}, families.size());
    if (added) families.push_back({&tensor, parts.texts});
    Family& family = families[place->second];
    family.numbers.resize(parts.numbers.size());
    for (size_t i = 0; i < parts.numbers.size(); ++i) family.numbers[i].insert(parts.numbers[i]);
    ++family.count;
  }
  return families;
}

}  // namespace

std::string LayoutTable(const proto::Plan& plan, absl::Span<const Sharding> shardings) {
  const bool several_meshes = plan.meshes_size() > 1;
  TableRows rows = {{"role", "name", "count", "layout", "largest shard"}};
  for (const proto::Tensor::Role role : {proto::Tensor::INPUT, proto::Tensor::PARAMETER,
                                         proto::Tensor::BUFFER, proto::Tensor::OUTPUT}) {
    const std::string role_name = absl::AsciiStrToLower(proto::Tensor::Role_Name(role));
    const std::vector<Family> families = FamiliesOf(plan, role);
    for (const Family& family : absl::MakeSpan(families).subspan(0, kMaxRowsPerRole)) {
      const Sharding& sharding = shardings[family.first->sharding()];
      const bool frozen = plan.job().has_optimizer() && role == proto::Tensor::PARAMETER &&
                          !family.first->trained();
      rows.push_back(
          {frozen ? "frozen" : role_name, family.Name(), absl::StrCat(family.count),
           absl::StrCat(FormatSharding(sharding),
                        several_meshes ? " on " + Printable(sharding.mesh.name()) : ""),
           TypeName(family.first->type(), sharding.LocalShape(sharding.mesh.CoordinatesAt(0)))});
    }
    if (families.size() > kMaxRowsPerRole) rows.push_back({role_name, "more: see `apcc show`"});
  }
  return FormatTable(rows);
}

}  // namespace apcc::cli
