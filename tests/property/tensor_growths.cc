// Random elementwise, shape, reduction and indexing operators.
#include <algorithm>
#include <numeric>

#include "tests/property/draft.h"

namespace apcc {
namespace {

Shape With(Shape shape, int64_t dim, int64_t size) {
  shape[dim] = size;
  return shape;
}

Named Smooth(Draft& d, Choices& c, const Named& x) {
  switch (c.Below(4)) {
    case 0:
    case 1:
      return d.Unary(c.OneOf({"Neg", "Tanh", "Gelu", "Sigmoid", "Erf", "Sin", "Cos", "Atan",
                              "Asinh", "Softplus", "Softsign", "Mish", "Elu", "Celu"}),
                     x);
    case 2:
      return d.Unary(c.OneOf({"Exp", "Asin", "Acos", "Atanh", "Tan", "Sinh", "Cosh"}),
                     d.Op("Mul", {d.Unary("Tanh", x), d.Scalar(0.8)}, x.shape));
    default:
      return d.Unary(c.OneOf({"Log", "Sqrt", "Reciprocal", "Acosh"}),
                     d.Op("Add", {d.Unary("Sigmoid", x), d.Scalar(1.5)}, x.shape));
  }
}

Named Kinked(Draft& d, Choices& c, const Named& x) {
  const Named y = d.Untied(x);
  if (c.OneIn(3)) {
    return d.Op("Mul", {d.Unary(c.OneOf({"Sign", "Floor", "Ceil", "Round"}), y), x}, x.shape);
  }
  return d.Unary(c.OneOf({"Relu", "Abs", "LeakyRelu", "Selu", "HardSigmoid", "HardSwish", "Shrink",
                          "ThresholdedRelu"}),
                 y);
}

Named Binary(Draft& d, Choices& c, const Named& x) {
  Shape shape(x.shape.begin() + c.Below(x.rank() + 1), x.shape.end());
  for (int64_t& size : shape) size = c.OneIn(3) ? 1 : size;
  const Named other = d.Parameter(std::ssize(shape) == x.rank() ? d.Shared(shape) : shape);
  auto positive = [&](const Named& v) {
    return d.Op("Add", {d.Unary("Cos", v), d.Scalar(2)}, v.shape);
  };
  switch (c.Below(8)) {
    case 4:
      return d.Op("Div", {x, positive(other)}, x.shape);
    case 5:
      return d.Op("Pow", {positive(x), other}, x.shape);
    case 6:
      return d.Op("Mod", {d.Untied(x), positive(other)}, x.shape, {{"fmod", 1}});
    case 7:
      return d.Op("Where", {d.Op("Less", {x, other}, x.shape), x, other}, x.shape);
    default:
      return d.Op(c.OneOf({"Add", "Sub", "Mul", "Max", "Min"}), {other, x}, x.shape);
  }
}

Named Rearrange(Draft& d, Choices& c, const Named& x) {
  const int64_t first = d.FirstFreeDim();
  Shape shape;
  if (x.rank() < 4 && c.OneIn(4)) {
    shape = x.shape;
    shape.insert(shape.begin() + first, 1);
    const Named narrow = d.apart ? d.Reshape(x, shape) : x;
    for (int64_t i = first; i <= x.rank(); ++i)
      shape[i] = shape[i] == 1 ? 1 + c.Below(4) : shape[i];
    return d.Op("Expand", {narrow, d.Ints(shape)}, shape);
  }
  if (c.OneIn(2)) {
    std::vector<int64_t> order(x.rank());
    std::iota(order.begin(), order.end(), 0);
    for (int64_t i = first + 1; i < x.rank(); ++i) {
      std::swap(order[i], order[first + c.Below(i + 1 - first)]);
    }
    return d.Transpose(x, order);
  }
  int64_t left = ElementCount(x.shape);
  if (d.apart) left /= shape.emplace_back(x.shape[0]);
  for (int64_t n = c.Below(4); n > 0; --n) left /= shape.emplace_back(std::gcd(left, c.Size()));
  shape.push_back(left);
  return d.Reshape(x, shape);
}

Named CutOrJoin(Draft& d, Choices& c, const Named& x) {
  const int64_t dim = d.FreeDim(c, x);
  const int64_t size = x.shape[dim];
  if (!c.OneIn(2)) {
    const int64_t start = c.Below(size);
    const int64_t length = 1 + c.Below(size - start);
    const int64_t step = c.OneIn(4) ? 2 : 1;
    return d.Op("Slice",
                {x, d.Ints({start}), d.Ints({start + length}), d.Ints({dim}), d.Ints({step})},
                With(x.shape, dim, (length + step - 1) / step));
  }
  if (c.OneIn(3)) {
    const char* mode = c.OneOf({"constant", "edge", "reflect"});
    Shape pads(2 * x.rank());
    const int64_t added = pads[dim + c.Below(2) * x.rank()] = c.Below(size);
    return d.Op("Pad", {x, d.Ints(pads)}, With(x.shape, dim, size + added), {{"mode", mode}});
  }
  const Named other = c.OneIn(2) ? d.RepeatedParameter(With(x.shape, dim, c.Size())) : x;
  return d.Op("Concat", {other, x}, With(x.shape, dim, size + other.shape[dim]), {{"axis", dim}});
}

Named AlongRow(Draft& d, Choices& c, const Named& x) {
  const int64_t dim = d.FreeDim(c, x);
  switch (c.Below(3)) {
    case 0:
      return d.Op(c.OneOf({"Softmax", "LogSoftmax"}), {x}, x.shape, {{"axis", dim}});
    case 1:
      return d.Op(c.OneOf({"LayerNormalization", "RMSNormalization"}),
                  {x, d.Parameter(Shape(x.shape.begin() + dim, x.shape.end()))}, x.shape,
                  {{"axis", dim}, {"epsilon", 0.5}});
    default:
      return d.Op("CumSum", {x, {d.b.Constant(IntLiteral({}, {dim}))}}, x.shape,
                  {{"reverse", c.Below(2)}, {"exclusive", c.Below(2)}});
  }
}

Named Lookup(Draft& d, Choices& c, const Named& x) {
  const int64_t dim = d.FreeDim(c, x);
  const Shape shape = With(x.shape, dim, c.Size());
  const bool per_element = c.OneIn(2);
  const Named indices = per_element ? d.Repeated(d.Indices(c, d.Shared(shape), x.shape[dim]), shape)
                                    : d.Indices(c, {shape[dim]}, x.shape[dim]);
  return d.Op(per_element ? "GatherElements" : "Gather", {x, indices}, shape, {{"axis", dim}});
}

Named Scatter(Draft& d, Choices& c, const Named& x) {
  const char* reduction = c.OneOf({"add", "none", "max", "min"});
  const Named updates = d.Untied(x);
  if (c.OneIn(2) && !d.apart) {
    const Named table = d.Parameter(With(x.shape, 0, c.Size()));
    return d.Op("ScatterND", {table, d.Indices(c, {x.shape[0], 1}, table.shape[0]), updates},
                table.shape, {{"reduction", reduction}});
  }
  const int64_t dim = d.FreeDim(c, x);
  const Named table = d.RepeatedParameter(With(x.shape, dim, c.Size()));
  const Named indices = d.Repeated(d.Indices(c, d.Shared(x.shape), table.shape[dim]), x.shape);
  return d.Op("ScatterElements", {table, indices, updates}, table.shape,
              {{"axis", dim}, {"reduction", reduction}});
}

Named Rank(Draft& d, Choices& c, const Named& x) {
  const int64_t dim = d.FreeDim(c, x);
  const Named y = d.Untied(x);
  if (c.OneIn(2)) {
    const Shape shape = With(x.shape, dim, 1);
    const Named place = d.Op(c.OneOf({"ArgMax", "ArgMin"}), {y}, shape, {{"axis", dim}});
    return d.Op("GatherElements", {x, place}, shape, {{"axis", dim}});
  }
  const Shape shape = With(x.shape, dim, 1 + c.Below(x.shape[dim]));
  return d.MultiOp("TopK", {y, d.Ints({shape[dim]})}, {shape, shape},
                   {{"axis", dim}, {"largest", c.Below(2)}})[0];
}

Named Multiply(Draft& d, Choices& c, const Named& x) {
  const Shape shape = With(x.shape, x.rank() - 1, c.Size());
  Shape other = {x.shape.back(), shape.back()};
  if (x.rank() > 2 && c.OneIn(2)) {
    other.insert(other.begin(), shape.begin() + d.FirstFreeDim(), shape.end() - 2);
  }
  Named product = d.Op("MatMul", {x, d.Parameter(other)}, shape);
  if (!c.OneIn(3)) return product;
  return d.Op("Add", {product, d.Op("MatMul", {x, d.Parameter(other)}, shape)}, shape);
}

}  // namespace

Named ReduceOneDim(Draft& d, Choices& c, const Named& x) {
  const int64_t dim = d.FreeDim(c, x);
  const bool keep = c.OneIn(2);
  Shape shape = With(x.shape, dim, 1);
  if (!keep) shape.erase(shape.begin() + dim);
  const std::string_view op = c.OneOf({"ReduceSum", "ReduceMean", "ReduceLogSumExp", "ReduceMax",
                                       "ReduceMin", "ReduceL2", "ReduceProd"});
  Named input = op == "ReduceProd" ? d.Unary("Cos", x) : x;
  if (op == "ReduceMax" || op == "ReduceMin" || op == "ReduceL2") input = d.Untied(x);
  return d.Op(op, {input, d.Ints({dim})}, shape, {{"keepdims", keep ? 1 : 0}});
}

const std::vector<Growth>& TensorGrowths() {
  static const std::vector<Growth> kGrowths = {
      Smooth,   Kinked, Binary,  Rearrange, Rearrange, CutOrJoin, ReduceOneDim,
      AlongRow, Lookup, Scatter, Rank,      Multiply,  Multiply};
  return kGrowths;
}

}  // namespace apcc
