#include "commands/layout_table.h"

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "ir/layout/layout_text.h"
#include "support/names/name_family.h"
#include "support/names/names.h"
#include "support/table.h"

namespace apcc::cli {
namespace {

constexpr size_t kMaxRowsPerRole = 40;

// Tensors that share a row.
struct Family {
  const proto::Tensor* first = nullptr;
  NameFamily names;
  int64_t count = 0;
};

std::vector<Family> FamiliesOf(const proto::Plan& plan, proto::Tensor::Role role) {
  std::vector<Family> families;
  std::map<std::tuple<NameFamily::Key, ElementType, int, bool>, size_t> places;
  for (const proto::Tensor& tensor : plan.tensors()) {
    if (tensor.role() != role || tensor.statistic()) continue;
    const auto [place, added] = places.try_emplace(
        {NameFamily::KeyOf(tensor.name()), tensor.type(), tensor.sharding(), tensor.trained()},
        families.size());
    if (added) families.push_back({&tensor});
    Family& family = families[place->second];
    family.names.Add(tensor.name());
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
          {frozen ? "frozen" : role_name, Printable(family.names.Text()),
           absl::StrCat(family.count),
           absl::StrCat(FormatSharding(sharding),
                        several_meshes ? " on " + Printable(sharding.mesh.name()) : ""),
           TypeName(family.first->type(), sharding.LocalShape(sharding.mesh.CoordinatesAt(0)))});
    }
    if (families.size() > kMaxRowsPerRole) rows.push_back({role_name, "more: see `apcc show`"});
  }
  return FormatTable(rows);
}

}  // namespace apcc::cli
