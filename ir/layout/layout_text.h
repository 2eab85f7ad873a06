// Meshes and shardings as text, for users and for the IR.
//
//   mesh       dp=2,tp=4
//   axis       tp, or its part of size 2 and stride 2: tp(2@2)
//   sharding   [12{dp}*14, 3*48{tp}] sum{sp}
//   spec       dp,_   dp+tp,?   _,3*48{tp}
#ifndef APCC_IR_LAYOUT_LAYOUT_TEXT_H_
#define APCC_IR_LAYOUT_LAYOUT_TEXT_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/layout/sharding.h"

namespace apcc {

// What a user asks of one value's layout.
struct ShardingSpec {
  struct Dim {
    // `?`: the compiler's choice.
    bool open = false;
    // The axes that split the dimension. None means whole.
    Axes axes;
    // Set when the user also said which factors they split.
    std::optional<DimLayout> exact;
  };

  Mesh mesh;
  std::vector<Dim> dims;
};

std::string FormatMeshAxes(const Mesh& mesh);
std::string FormatAxis(const Mesh& mesh, const AxisRef& ref);
// "dp+tp".
std::string FormatAxes(const Mesh& mesh, absl::Span<const AxisRef> axes);
std::string FormatDimLayout(const Mesh& mesh, const DimLayout& dim);
std::string FormatSharding(const Sharding& sharding);

absl::StatusOr<std::vector<Mesh::Axis>> ParseMeshAxes(std::string_view text);
absl::StatusOr<Sharding> ParseSharding(const Mesh& mesh, std::string_view text);
// Fails unless the spec suits a tensor of `shape`. A scalar's spec is empty.
absl::StatusOr<ShardingSpec> ParseSpec(const Mesh& mesh, std::string_view text,
                                       absl::Span<const int64_t> shape);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_LAYOUT_TEXT_H_
