#include "tests/property/draft.h"

#include <algorithm>
#include <random>

#include "absl/strings/str_cat.h"

namespace apcc {
namespace {

std::vector<std::string> NamesOf(const std::vector<Named>& values) {
  std::vector<std::string> names(values.size());
  std::ranges::transform(values, names.begin(), &Named::name);
  return names;
}

}  // namespace

Named Draft::Parameter(const Shape& shape) {
  const std::string name = absl::StrCat("p", values.size());
  return values.emplace_back(b.Parameter(name, shape, NormalSource(0.7), proto::F64), shape);
}

Named Draft::Buffer(const Shape& shape) {
  const std::string name = absl::StrCat("buffer", values.size());
  updates.emplace_back(b.Parameter(name, shape, UniformSource(0.5, 1.5), proto::F64), "");
  return values.emplace_back(updates.back().first, shape);
}

Named Draft::Op(std::string_view op, const std::vector<Named>& inputs, const Shape& shape,
                const Attributes& attributes) {
  const Named result{b.NamedOp(absl::StrCat("v", values.size()), op, NamesOf(inputs), attributes),
                     shape};
  if (op == "MatMul") matmuls.push_back({inputs[0], inputs[1], result});
  return values.emplace_back(result);
}

std::vector<Named> Draft::MultiOp(std::string_view op, const std::vector<Named>& inputs,
                                  const std::vector<Shape>& shapes, const Attributes& attributes) {
  const auto names = b.MultiOp(static_cast<int>(shapes.size()), op, NamesOf(inputs), attributes);
  std::vector<Named> results(names.size());
  for (size_t i = 0; i < names.size(); ++i) results[i] = values.emplace_back(names[i], shapes[i]);
  return results;
}

Named Draft::Indices(Choices& choices, const Shape& shape, int64_t limit) {
  std::mt19937 random(choices.Below(1000));
  std::vector<int64_t> rows(ElementCount(shape));
  for (int64_t& row : rows) row = static_cast<int64_t>(random()) % (2 * limit) - limit;
  return values.emplace_back(b.Constant(IntLiteral(shape, rows)), shape);
}

Shape Draft::Shared(Shape shape) const {
  if (apart) shape[0] = 1;
  return shape;
}

Named Draft::Repeated(const Named& shared, const Shape& shape) {
  return shared.shape == shape ? shared : Op("Expand", {shared, Ints(shape)}, shape);
}

Named Draft::Transpose(const Named& x, const std::vector<int64_t>& order) {
  Shape shape;
  for (int64_t d : order) shape.push_back(x.shape[d]);
  return Op("Transpose", {x}, shape, {{"perm", order}});
}

}  // namespace apcc
