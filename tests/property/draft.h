// A random program while it grows. It is in f64, so that a difference from the oracle is never
// rounding.
#ifndef APCC_TESTS_PROPERTY_DRAFT_H_
#define APCC_TESTS_PROPERTY_DRAFT_H_

#include <array>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "compiler/import/program_builder.h"
#include "tests/property/recipe.h"

namespace apcc {

struct Named {
  std::string name;
  Shape shape;

  int64_t rank() const { return std::ssize(shape); }
};

struct Draft {
  using Attributes = std::vector<ProgramBuilder::Attribute>;

  // These can be annotated.
  Named Parameter(const Shape& shape);
  // One that each step moves towards the value that `updates` gives it.
  Named Buffer(const Shape& shape);
  Named Op(std::string_view op, const std::vector<Named>& inputs, const Shape& shape,
           const Attributes& attributes = {});
  std::vector<Named> MultiOp(std::string_view op, const std::vector<Named>& inputs,
                             const std::vector<Shape>& shapes, const Attributes& attributes = {});
  // Each is in [-limit, limit), as ONNX counts from either end.
  Named Indices(Choices& choices, const Shape& shape, int64_t limit);

  Named Scalar(double value) { return {b.Constant(FloatLiteral({}, {value}, proto::F64))}; }
  Named Ints(const Shape& values) { return {b.Ints({values.begin(), values.end()})}; }
  Named Unary(std::string_view op, const Named& x) { return Op(op, {x}, x.shape); }
  Named Reshape(const Named& x, const Shape& shape) {
    return Op("Reshape", {x, Ints(shape)}, shape);
  }
  Named Transpose(const Named& x, const std::vector<int64_t>& order);
  // With no two elements equal, so that rounding never decides a comparison.
  Named Untied(const Named& x) { return Op("Add", {x, Parameter(Shared(x.shape))}, x.shape); }

  // With `apart`, these leave the first dimension to the examples.
  int64_t FirstFreeDim() const { return apart ? 1 : 0; }
  int64_t FreeDim(Choices& choices, const Named& x) const {
    return FirstFreeDim() + choices.Below(x.rank() - FirstFreeDim());
  }
  // The shape of what all examples have in common.
  Shape Shared(Shape shape) const;
  // Repeats that for each example.
  Named Repeated(const Named& shared, const Shape& shape);
  Named RepeatedParameter(const Shape& shape) { return Repeated(Parameter(Shared(shape)), shape); }

  // Growths then take tensors of two dimensions or more, and mix nothing along the first.
  bool apart = false;
  ProgramBuilder b;
  std::vector<Named> values;
  std::vector<std::array<Named, 3>> matmuls;
  // Each buffer, and its next value if it has one.
  std::vector<std::pair<std::string, std::string>> updates;
};

// Each takes a tensor that is no scalar, and gives a float tensor. The first are the plainest.
using Growth = Named (*)(Draft&, Choices&, const Named&);
const std::vector<Growth>& TensorGrowths();
const std::vector<Growth>& LayerGrowths();

// Shrinks a tensor along one dimension.
Named ReduceOneDim(Draft& d, Choices& c, const Named& x);

}  // namespace apcc

#endif  // APCC_TESTS_PROPERTY_DRAFT_H_
