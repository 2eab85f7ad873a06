#include "ir/layout/layout_text.h"

#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "support/errors.h"

namespace apcc {
namespace {

std::vector<std::string_view> Items(std::string_view text, char separator) {
  if (absl::StripAsciiWhitespace(text).empty()) return {};
  std::vector<std::string_view> items = absl::StrSplit(text, separator);
  for (std::string_view& item : items) item = absl::StripAsciiWhitespace(item);
  return items;
}

absl::StatusOr<AxisRef> ParseAxis(const Mesh& mesh, std::string_view text) {
  const std::string_view name = text.substr(0, text.find('('));
  const std::optional<int> axis = mesh.FindAxis(name);
  if (!axis) {
    return Invalid("the mesh has no axis '", name, "'; ",
                   mesh.axes().empty() ? "name its axes with --mesh, as in --mesh dp=2,tp=2"
                                       : absl::StrCat("its axes are ", FormatMeshAxes(mesh)));
  }
  AxisRef ref = mesh.WholeAxis(*axis);
  std::string_view part = text.substr(name.size());
  if (part.empty()) return ref;
  const bool closed = absl::ConsumePrefix(&part, "(") && absl::ConsumeSuffix(&part, ")");
  const std::vector<std::string_view> numbers = Items(part, '@');
  if (!closed || numbers.size() != 2 || !absl::SimpleAtoi(numbers[0], &ref.size) ||
      !absl::SimpleAtoi(numbers[1], &ref.stride)) {
    return Invalid("'", text, "' is not a part of an axis; write it as ", name, "(SIZE@STRIDE)");
  }
  if (ref.size != 1) ABSL_RETURN_IF_ERROR(ValidateAxes(mesh, {ref}));
  return ref;
}

absl::StatusOr<Axes> ParseAxes(const Mesh& mesh, std::string_view text) {
  Axes axes;
  for (std::string_view item : Items(text, '+')) {
    ABSL_ASSIGN_OR_RETURN(const AxisRef ref, ParseAxis(mesh, item));
    if (ref.size > 1) axes.push_back(ref);
  }
  ABSL_RETURN_IF_ERROR(ValidateAxes(mesh, axes));
  return axes;
}

absl::StatusOr<DimLayout> ParseDim(const Mesh& mesh, std::string_view text) {
  std::vector<Factor> factors;
  int64_t total = 1;
  for (std::string_view item : Items(text, '*')) {
    Factor& factor = factors.emplace_back();
    const std::string_view number = item.substr(0, item.find('{'));
    std::string_view axes = item.substr(number.size());
    const bool braced =
        axes.empty() || (absl::ConsumePrefix(&axes, "{") && absl::ConsumeSuffix(&axes, "}"));
    if (!braced || !absl::SimpleAtoi(number, &factor.size) || factor.size < 0 ||
        __builtin_mul_overflow(total, factor.size, &total)) {
      return Invalid("'", item, "' is not a factor; write a size, then its axes, as in 12{tp}");
    }
    ABSL_ASSIGN_OR_RETURN(factor.axes, ParseAxes(mesh, axes));
  }
  return DimLayout(factors);
}

absl::StatusOr<ShardingSpec::Dim> ParseSpecEntry(const Mesh& mesh, std::string_view text,
                                                 int64_t size) {
  ShardingSpec::Dim dim;
  if (text.empty()) return Invalid("an entry is empty; write '_' for a whole dimension");
  if (text == "?") {
    dim.open = true;
  } else if (absl::ascii_isdigit(text.front())) {
    ABSL_ASSIGN_OR_RETURN(DimLayout exact, ParseDim(mesh, text));
    if (exact.size() != size) {
      return Invalid("the factors ", text, " make ", exact.size(), ", but the dimension is ", size);
    }
    dim.axes = exact.axes();
    dim.exact = std::move(exact);
  } else if (text != "_") {
    ABSL_ASSIGN_OR_RETURN(dim.axes, ParseAxes(mesh, text));
  }
  return dim;
}

}  // namespace

std::string FormatMeshAxes(const Mesh& mesh) {
  return absl::StrJoin(mesh.axes(), ",", [](std::string* out, const Mesh::Axis& axis) {
    absl::StrAppend(out, axis.name, "=", axis.size);
  });
}

std::string FormatAxis(const Mesh& mesh, const AxisRef& ref) {
  const Mesh::Axis& axis = mesh.axes()[ref.axis];
  if (ref.size == axis.size) return axis.name;
  return absl::StrCat(axis.name, "(", ref.size, "@", ref.stride, ")");
}

std::string FormatAxes(const Mesh& mesh, absl::Span<const AxisRef> axes) {
  return absl::StrJoin(
      axes, "+", [&](std::string* out, const AxisRef& ref) { out->append(FormatAxis(mesh, ref)); });
}

std::string FormatDimLayout(const Mesh& mesh, const DimLayout& dim) {
  return absl::StrJoin(dim.factors(), "*", [&](std::string* out, const Factor& factor) {
    absl::StrAppend(out, factor.size);
    if (!factor.axes.empty()) absl::StrAppend(out, "{", FormatAxes(mesh, factor.axes), "}");
  });
}

std::string FormatSharding(const Sharding& sharding) {
  auto dim_text = [&](std::string* out, const DimLayout& dim) {
    out->append(FormatDimLayout(sharding.mesh, dim));
  };
  std::string text = absl::StrCat("[", absl::StrJoin(sharding.dims, ", ", dim_text), "]");
  if (!sharding.partial.empty()) {
    absl::StrAppend(&text, sharding.reduction == proto::MAX ? " max{" : " sum{",
                    FormatAxes(sharding.mesh, sharding.partial), "}");
  }
  return text;
}

absl::StatusOr<std::vector<Mesh::Axis>> ParseMeshAxes(std::string_view text) {
  std::vector<Mesh::Axis> axes;
  for (std::string_view item : Items(text, ',')) {
    const std::vector<std::string_view> sides = Items(item, '=');
    Mesh::Axis& axis = axes.emplace_back();
    if (sides.size() != 2 || !absl::SimpleAtoi(sides[1], &axis.size)) {
      return Invalid("'", item, "' is not a mesh axis; write NAME=SIZE, as in dp=2,tp=4");
    }
    axis.name = sides[0];
  }
  return axes;
}

absl::StatusOr<Sharding> ParseSharding(const Mesh& mesh, std::string_view text) {
  const size_t close = text.find(']');
  if (!text.starts_with('[') || close == std::string_view::npos) {
    return Invalid("'", text, "' is not a sharding; write it as in [12{dp}, 8] sum{tp}");
  }
  Sharding sharding{mesh};
  for (std::string_view item : Items(text.substr(1, close - 1), ',')) {
    ABSL_ASSIGN_OR_RETURN(sharding.dims.emplace_back(), ParseDim(mesh, item));
  }
  std::string_view partial = absl::StripAsciiWhitespace(text.substr(close + 1));
  if (!partial.empty()) {
    const bool is_max = absl::ConsumePrefix(&partial, "max{");
    if (!(is_max || absl::ConsumePrefix(&partial, "sum{")) || !absl::ConsumeSuffix(&partial, "}")) {
      return Invalid("'", text, "' must end in sum{AXES}, max{AXES} or nothing");
    }
    ABSL_ASSIGN_OR_RETURN(Axes axes, ParseAxes(mesh, partial));
    sharding = sharding.WithPartial(std::move(axes), is_max ? proto::MAX : proto::SUM);
  }
  ABSL_RETURN_IF_ERROR(sharding.Validate());
  return sharding;
}

absl::StatusOr<ShardingSpec> ParseSpec(const Mesh& mesh, std::string_view text,
                                       absl::Span<const int64_t> shape) {
  const std::vector<std::string_view> entries = Items(text, ',');
  if (entries.size() != shape.size()) {
    return Invalid("the spec '", text, "' needs one entry for each dimension of [",
                   absl::StrJoin(shape, ","), "], but it has ", entries.size());
  }
  ShardingSpec spec{mesh};
  Axes used;
  for (size_t d = 0; d < shape.size(); ++d) {
    ABSL_ASSIGN_OR_RETURN(spec.dims.emplace_back(), ParseSpecEntry(mesh, entries[d], shape[d]));
    used.insert(used.end(), spec.dims[d].axes.begin(), spec.dims[d].axes.end());
  }
  ABSL_RETURN_IF_ERROR(ValidateAxes(mesh, used));
  return spec;
}

}  // namespace apcc
