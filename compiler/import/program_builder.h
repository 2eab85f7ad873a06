// Builds a Program in C++. Values are their names, and operators are ONNX's.
//
//   ProgramBuilder b("mlp");
//   std::string x = b.Input("x", proto::F32, {"batch", 16});
//   {
//     auto scope = b.Module("fc");
//     std::string weight = b.Parameter("weight", {16, 4}, NormalSource(0.02));  // "fc.weight"
//     x = b.Op("Softmax", {b.Op("MatMul", {x, weight})}, {{"axis", -1}});
//   }
//   b.Output(x, "probabilities");
//   proto::Program program = b.program();
//
// Nothing is checked until the program is lowered. This serves apcc's own tests, benchmarks and
// demo. Users have ModelBuilder of apcc/model.h, which exposes no Protobuf.
#ifndef APCC_COMPILER_IMPORT_PROGRAM_BUILDER_H_
#define APCC_COMPILER_IMPORT_PROGRAM_BUILDER_H_

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "compiler/import/program_parts.h"  // IWYU pragma: export
#include "ir/layout/element_type.h"
#include "proto/program.pb.h"

namespace apcc {

class ProgramBuilder {
 public:
  // A size, or a name that the job binds.
  struct Dim {
    // NOLINTBEGIN(google-explicit-constructor): a shape is written {"batch", 16}.
    template <std::integral T>
    Dim(T size) : text(std::to_string(size)) {}
    Dim(const char* name) : text(name) {}
    // NOLINTEND(google-explicit-constructor)

    std::string text;
  };

  // {"axis", 1}, {"perm", {1, 0}}, {"epsilon", 1e-5} or {"reduction", "sum"}.
  struct Attribute {
    template <std::integral T>
    Attribute(std::string_view name, T value)
        : Attribute(name, std::vector<int64_t>(1, static_cast<int64_t>(value))) {}
    Attribute(std::string_view name, std::initializer_list<int64_t> values)
        : Attribute(name, std::vector<int64_t>(values)) {}
    Attribute(std::string_view name, const std::vector<int64_t>& values);
    Attribute(std::string_view name, double value);
    Attribute(std::string_view name, const char* text);
    Attribute(std::string_view name, proto::Literal tensor);

    proto::Node::Attribute message;
  };

  // Leaves its module when destroyed.
  class [[nodiscard]] Scope {
   public:
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { module_ = std::move(outer_); }

   private:
    friend class ProgramBuilder;
    Scope(std::string& module, std::string inner)
        : module_(module), outer_(std::exchange(module, std::move(inner))) {}

    std::string& module_;
    std::string outer_;
  };

  explicit ProgramBuilder(std::string_view name = "");

  // Enters a submodule. Its path prefixes the names of parameters, constants and results.
  Scope Module(std::string_view name);

  std::string Input(std::string_view name, ElementType type, const std::vector<Dim>& shape);
  std::string Parameter(std::string_view name, const Shape& shape, proto::TensorSource source,
                        ElementType type = proto::F32);
  // Gives a parameter a second name, which is taken as it is.
  void Tie(std::string_view parameter, std::string_view alias);

  std::string Constant(proto::Literal value);
  // An f32 scalar.
  std::string Scalar(double value);
  // An i64 list, such as a shape or axes.
  std::string Ints(const std::vector<int64_t>& values);

  std::string Op(std::string_view op, const std::vector<std::string>& inputs,
                 const std::vector<Attribute>& attributes = {});
  // As Op, with a result name of the caller's choice, by which a job can annotate it.
  std::string NamedOp(std::string_view name, std::string_view op,
                      const std::vector<std::string>& inputs,
                      const std::vector<Attribute>& attributes = {});
  // As Op, for an operator with `count` results.
  std::vector<std::string> MultiOp(int count, std::string_view op,
                                   const std::vector<std::string>& inputs,
                                   const std::vector<Attribute>& attributes = {});

  // Makes `value` an output, under `name` if one is given.
  void Output(const std::string& value, std::string_view name = "");

  const proto::Program& program() const { return program_; }

 private:
  std::string Qualified(std::string_view name) const;
  std::string FreshName(std::string_view stem);
  void AddNode(std::string_view op, const std::vector<std::string>& inputs,
               const std::vector<std::string>& outputs, const std::vector<Attribute>& attributes);

  proto::Program program_;
  std::string module_;
  absl::flat_hash_map<std::string, int> stem_counts_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_PROGRAM_BUILDER_H_
