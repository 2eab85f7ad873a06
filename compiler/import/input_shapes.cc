#include "compiler/import/input_shapes.h"

#include <string_view>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

bool IsSymbol(std::string_view dim) {
  return !absl::c_all_of(absl::StripPrefix(dim, "-"), absl::ascii_isdigit);
}

// A name may be an expression, such as "past + 1", which a shell needs quoted.
std::string DimFlag(const std::string& name) {
  const std::string binding = absl::StrCat(name, "=N");
  const bool is_word =
      absl::c_all_of(name, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return absl::StrCat("--dim ", is_word ? binding : Quoted(binding));
}

absl::Status CheckBindings(const proto::Program& program,
                           const std::map<std::string, int64_t>& dims) {
  std::vector<std::string> symbols;
  absl::flat_hash_set<std::string_view> seen;
  std::vector<std::string> unbound;
  std::vector<std::string> flags;
  for (const proto::Input& input : program.inputs()) {
    for (const std::string& dim : input.shape()) {
      if (!IsSymbol(dim) || !seen.insert(dim).second) continue;
      symbols.push_back(dim);
      if (dims.contains(dim)) continue;
      unbound.push_back(absl::StrCat(Quoted(dim), " (of input ", Quoted(input.name()), ")"));
      flags.push_back(DimFlag(dim));
    }
  }
  for (const auto& [name, size] : dims) {
    if (!seen.contains(name) &&
        absl::c_none_of(program.constants(), [bound = BoundDimConstant(name)](const auto& each) {
          return each.name() == bound;
        })) {
      return Invalid("the model has no dimension ", Quoted(name),
                     symbols.empty()
                         ? "; all its shapes are fixed, so drop --dim or export with dynamic shapes"
                         : DidYouMean(name, symbols));
    }
    if (size <= 0) {
      return Invalid("the dimension ", Quoted(name), " must be positive, not ", size);
    }
  }
  if (unbound.empty()) return absl::OkStatus();
  return Invalid("no size is given for ", absl::StrJoin(unbound, ", "), "; add ",
                 absl::StrJoin(flags, " "));
}

}  // namespace

std::string BoundDimConstant(std::string_view dim) { return absl::StrCat("apcc:dim:", dim); }

absl::StatusOr<std::vector<Shape>> BindInputShapes(const proto::Program& program,
                                                   const std::map<std::string, int64_t>& dims) {
  ABSL_RETURN_IF_ERROR(CheckBindings(program, dims));
  std::vector<Shape> shapes;
  for (const proto::Input& input : program.inputs()) {
    Shape& shape = shapes.emplace_back();
    for (const std::string& dim : input.shape()) {
      int64_t& size = shape.emplace_back();
      if (IsSymbol(dim)) {
        size = dims.at(dim);
      } else if (!absl::SimpleAtoi(dim, &size) || size < 0) {
        return Invalid("input ", Quoted(input.name()), ": ", Quoted(dim),
                       " is not a possible size");
      }
    }
  }
  return shapes;
}

}  // namespace apcc
