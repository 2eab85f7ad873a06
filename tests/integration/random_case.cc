#include "tests/integration/random_case.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/program_builder.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"

namespace apcc {
namespace {

struct Named {
  std::string name;
  Shape shape;
  int64_t rank() const { return std::ssize(shape); }
};

class Generator {
 public:
  explicit Generator(uint32_t seed) : random_(seed) {}

  RandomCase Generate() {
    Shape shape(1 + Pick(3));
    for (int64_t& size : shape) size = Size();
    const std::vector<ProgramBuilder::Dim> dims(shape.begin(), shape.end());
    values_.push_back({b_.Input("x", proto::F64, dims), shape});
    Named last = Op("Mul", {values_[0], Parameter(shape)}, shape);
    std::vector<Named> results = {last};
    for (int64_t n = 2 + Pick(10); n > 0; --n) {
      last = Grow(Pick(4) == 0 ? results[Pick(std::ssize(results))] : last, results);
      results.push_back(last);
    }
    auto mean = [&](const Named& x) {
      return Op("ReduceMean", {Op("Sin", {x}, x.shape)}, {}, {{"keepdims", 0}});
    };
    b_.Output(Op("Add", {mean(last), mean(results[Pick(std::ssize(results))])}, {}).name);
    if (last.rank() > 0 && ElementCount(last.shape) > 1) b_.Output(last.name);
    return {b_.program(), MakeJob()};
  }

 private:
  int64_t Pick(int64_t limit) { return Below(random_, limit); }
  template <typename T>
  T OneOf(std::initializer_list<T> choices) {
    return choices.begin()[Pick(std::ssize(choices))];
  }
  int64_t Size() { return OneOf<int64_t>({1, 2, 3, 4, 5, 6, 8, 12}); }
  Named Ints(const Shape& values) { return {b_.Ints({values.begin(), values.end()})}; }

  Named Parameter(const Shape& shape) {
    const std::string name = absl::StrCat("p", values_.size());
    return values_.emplace_back(
        Named{b_.Parameter(name, shape, NormalSource(0.7), proto::F64), shape});
  }

  Named Op(std::string_view op, const std::vector<Named>& inputs, const Shape& shape,
           const std::vector<ProgramBuilder::Attribute>& attributes = {}) {
    std::vector<std::string> names(inputs.size());
    std::ranges::transform(inputs, names.begin(), &Named::name);
    const std::string name = b_.NamedOp(absl::StrCat("v", values_.size()), op, names, attributes);
    if (op == "MatMul") matmuls_.push_back({inputs[0], inputs[1], {name, shape}});
    return values_.emplace_back(Named{name, shape});
  }

  Named Grow(const Named& x, const std::vector<Named>& earlier) {
    if (x.rank() == 0) return Op("Add", {x, Parameter({4})}, {4});
    const int64_t d = Pick(x.rank());
    if (ElementCount(x.shape) > 600) return Reduce(x, d);
    switch (Pick(6)) {
      case 0:
        return Elementwise(x, earlier);
      case 1:
        return Rearrange(x);
      case 2:
        return CutOrJoin(x, d);
      case 3:
        return Pick(2) == 0 ? Reduce(x, d) : AlongRow(x, d);
      case 4:
        return Pick(2) == 0 ? Lookup(x, d) : Rearrange(x);
      default:
        return Multiply(x);
    }
  }

  Named Elementwise(const Named& x, const std::vector<Named>& earlier) {
    if (Pick(4) == 0) return Op(OneOf({"Tanh", "Gelu", "Sigmoid", "Neg"}), {x}, x.shape);
    const char* op = OneOf({"Add", "Sub", "Mul"});
    for (const Named& other : earlier) {
      if (other.name != x.name && other.shape == x.shape && Pick(2) == 0) {
        return Op(op, {x, other}, x.shape);
      }
    }
    Shape shape(x.shape.begin() + Pick(x.rank() + 1), x.shape.end());
    for (int64_t& size : shape) size = Pick(3) == 0 ? 1 : size;
    return Op(op, {Parameter(shape), x}, x.shape);
  }

  Named Rearrange(const Named& x) {
    Shape shape;
    if (x.rank() < 4 && Pick(4) == 0) {
      shape = x.shape;
      shape.insert(shape.begin(), 1);
      for (int64_t& size : shape) size = size == 1 ? 1 + Pick(4) : size;
      return Op("Expand", {x, Ints(shape)}, shape);
    }
    if (Pick(2) == 0) {
      std::vector<int64_t> order(x.rank());
      std::iota(order.begin(), order.end(), 0);
      std::ranges::shuffle(order, random_);
      for (int64_t d : order) shape.push_back(x.shape[d]);
      return Op("Transpose", {x}, shape, {{"perm", order}});
    }
    int64_t left = ElementCount(x.shape);
    for (int64_t n = Pick(4); n > 0; --n) left /= shape.emplace_back(std::gcd(left, Size()));
    shape.push_back(left);
    return Op("Reshape", {x, Ints(shape)}, shape);
  }

  Named CutOrJoin(const Named& x, int64_t d) {
    Shape shape = x.shape;
    if (Pick(2) == 0) {
      const int64_t start = Pick(shape[d]);
      shape[d] = 1 + Pick(shape[d] - start);
      return Op("Slice", {x, Ints({start}), Ints({start + shape[d]}), Ints({d})}, shape);
    }
    if (Pick(3) == 0) {
      Shape pads(2 * x.rank());
      shape[d] += pads[d + Pick(2) * x.rank()] = Size();
      return Op("Pad", {x, Ints(pads)}, shape);
    }
    shape[d] = Size();
    const Named other = Pick(2) == 0 ? x : Parameter(shape);
    shape[d] = x.shape[d] + other.shape[d];
    return Op("Concat", {other, x}, shape, {{"axis", d}});
  }

  Named Reduce(const Named& x, int64_t d) {
    Shape shape = x.shape;
    const bool keep = Pick(2) == 0;
    shape[d] = 1;
    if (!keep) shape.erase(shape.begin() + d);
    return Op(OneOf({"ReduceSum", "ReduceMean", "ReduceMax"}), {x, Ints({d})}, shape,
              {{"keepdims", keep ? 1 : 0}});
  }

  Named AlongRow(const Named& x, int64_t d) {
    switch (Pick(3)) {
      case 0:
        return Op(OneOf({"Softmax", "LogSoftmax"}), {x}, x.shape, {{"axis", d}});
      case 1:
        return Op("LayerNormalization", {x, Parameter(Shape(x.shape.begin() + d, x.shape.end()))},
                  x.shape, {{"axis", d}, {"epsilon", 0.5}});
      default:
        return Op("CumSum", {x, {b_.Constant(IntLiteral({}, {d}))}}, x.shape,
                  {{"reverse", Pick(2)}, {"exclusive", Pick(2)}});
    }
  }

  Named Lookup(const Named& x, int64_t d) {
    Shape shape = x.shape;
    shape[d] = Size();
    const bool per_element = Pick(2) == 0;
    const Shape index_shape = per_element ? shape : Shape{shape[d]};
    std::vector<int64_t> rows(ElementCount(index_shape));
    for (int64_t& row : rows) row = Pick(2 * x.shape[d]) - x.shape[d];
    const Named indices =
        values_.emplace_back(Named{b_.Constant(IntLiteral(index_shape, rows)), index_shape});
    return Op(per_element ? "GatherElements" : "Gather", {x, indices}, shape, {{"axis", d}});
  }

  Named Multiply(const Named& x) {
    Shape shape = x.shape;
    shape.back() = Size();
    Shape other = {x.shape.back(), shape.back()};
    if (x.rank() > 2 && Pick(2) == 0) other.insert(other.begin(), shape.begin(), shape.end() - 2);
    const Named product = Op("MatMul", {x, Parameter(other)}, shape);
    return Pick(3) > 0 ? product
                       : Op("Add", {product, Op("MatMul", {x, Parameter(other)}, shape)}, shape);
  }

  std::string Spec(const Mesh& mesh, const Shape& shape) {
    const Sharding sharding = RandomSharding(random_, mesh, shape);
    return absl::StrJoin(sharding.dims, ",", [&](std::string* out, const DimLayout& dim) {
      const std::string exact = FormatSharding({mesh, {dim}});
      if (dim.IsWhole()) {
        out->append(OneOf({"_", "_", "?"}));
      } else {
        out->append(Pick(2) == 0 ? FormatAxes(mesh, dim.axes())
                                 : exact.substr(1, exact.size() - 2));
      }
    });
  }

  proto::Job MakeJob() {
    const char* axes = OneOf({"a=2", "a=3", "a=4", "a=2,b=2", "a=2,b=3", "a=1,b=5"});
    std::vector<Mesh> meshes = {*Mesh::Create("first", *ParseMeshAxes(axes))};
    if (Pick(3) == 0) {
      // Beside the first mesh, or overlapping it.
      const int64_t start = meshes[0].size() - Pick(3);
      meshes.push_back(*Mesh::CreateStrided(
          "second", *ParseMeshAxes(OneOf({"a=2", "c=3", "b=2,a=2"})), start, {}));
    }
    proto::Job job;
    for (const Mesh& mesh : meshes) *job.add_meshes() = ToProto(mesh);
    const int64_t sparseness = 2 + Pick(5);
    for (const Named& value : values_) {
      if (Pick(value.name == "x" ? 2 : sparseness) != 0) continue;
      const Mesh& mesh = meshes[Pick(std::ssize(meshes))];
      proto::ValueAnnotation& annotation = *job.add_shard();
      annotation.set_pattern(value.name);
      annotation.set_mesh(mesh.name());
      annotation.set_spec(Spec(mesh, value.shape));
    }
    for (const auto& [lhs, rhs, result] : matmuls_) {
      if (Pick(4) != 0) continue;
      const Mesh& mesh = meshes[Pick(std::ssize(meshes))];
      proto::OpAnnotation& annotation = *job.add_ops();
      annotation.set_pattern(result.name);
      annotation.set_mesh(mesh.name());
      for (const Named& operand : {lhs, rhs}) {
        annotation.add_operands(Pick(3) == 0 ? "" : Spec(mesh, operand.shape));
      }
      if (Pick(2) == 0) annotation.add_results(Spec(mesh, result.shape));
    }
    if (Pick(5) > 0) {
      job.mutable_optimizer()->set_kind(OneOf({proto::Optimizer::SGD, proto::Optimizer::MOMENTUM}));
      job.mutable_optimizer()->set_lr(0.05);
      job.set_bucket_bytes(1 + Pick(500));
    }
    job.set_no_overlap(Pick(8) == 0);
    if (Pick(2) == 0) job.set_cluster("h100:4x3");
    return job;
  }

  std::mt19937 random_;
  ProgramBuilder b_;
  std::vector<Named> values_;
  std::vector<std::array<Named, 3>> matmuls_;
};

}  // namespace

RandomCase MakeRandomCase(uint32_t seed) { return Generator(seed).Generate(); }

}  // namespace apcc
