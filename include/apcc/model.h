// A model written for one device: read from a file, or built from ONNX's operators.
//
//   ModelBuilder b("mlp");
//   std::string x = b.Input("x", kF32, {"batch", 16});
//   std::string w = b.Parameter("weight", kF32, {16, 4}, Normal{0, 0.02});
//   b.Output(b.Op("Softmax", {b.Op("MatMul", {x, w})}, {{"axis", -1}}), "probabilities");
//   absl::StatusOr<Model> model = b.Build();
#ifndef APCC_MODEL_H_
#define APCC_MODEL_H_

#include <cstdint>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "apcc/status.h"
#include "apcc/tensor.h"

namespace apcc::api {

// Immutable and cheap to copy. Its operators are checked when it is compiled.
class Model {
 public:
  struct Data;
  explicit Model(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  // ONNX, or a Program as binary, text or JSON. Weights stay in their files.
  static absl::StatusOr<Model> Load(const std::string& path);
  // As a Program: JSON if `path` ends in .json, text if in .txtpb, and else binary. Fails for a
  // model that was loaded from a file.
  absl::Status Save(const std::string& path) const;

  // What the user should know about how the file was understood.
  const std::vector<std::string>& notes() const;

  const Data& data() const { return *data_; }

 private:
  std::shared_ptr<const Data> data_;
};

// A size, or a name that the job binds.
struct Dim {
  // NOLINTBEGIN(google-explicit-constructor): a shape is written {"batch", 16}.
  template <typename T, typename = std::enable_if_t<std::is_integral_v<T>>>
  Dim(T size) : text(std::to_string(size)) {}
  Dim(const char* name) : text(name) {}
  // NOLINTEND(google-explicit-constructor)

  std::string text;
};

// Random values are a function of the seed, the name and the element, so every mesh has the same.
struct Normal {
  double mean = 0;
  double stddev = 1;
};
struct Uniform {
  double low = 0;
  double high = 1;
};
struct Fill {
  double value = 0;
};
using Distribution = std::variant<Fill, Normal, Uniform>;

// {"axis", 1}, {"perm", {1, 0}}, {"epsilon", 1e-5} or {"reduction", "sum"}.
struct Attribute {
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Attribute(std::string name, T number) : name(std::move(name)) {
    value = std::vector<std::conditional_t<std::is_integral_v<T>, int64_t, double>>(1, number);
  }
  Attribute(std::string name, std::initializer_list<int64_t> ints)
      : name(std::move(name)), value(std::vector<int64_t>(ints)) {}
  template <typename T>
  Attribute(std::string name, std::vector<T> list)
      : name(std::move(name)), value(std::move(list)) {}
  Attribute(std::string name, std::string text) : name(std::move(name)), value(std::move(text)) {}

  std::string name;
  std::variant<std::vector<int64_t>, std::vector<double>, std::string> value;
};

struct Node {
  // The caller's own. Instructions, errors and annotations know the node by it.
  std::string id;
  // An ONNX operator of opset 20, or a custom op.
  std::string op;
  // Names of values. "" leaves out an optional input.
  std::vector<std::string> inputs;
  // Default: one, named `id`.
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;
};

// An operator of the caller's own, with one result. SessionOptions gives it a kernel.
struct CustomOp {
  std::string name;
  // Its shapes and its factor rule: a letter for each dimension of each input and of the result, as
  // in "bsd,d->bsd". Ranks may split any letter that is not `whole`, and each then runs the kernel
  // on its shards. Where the result lacks such a letter, their results are added.
  std::string equation;
  std::string whole;
  // For each input, the custom op that gives its gradient from all the inputs and then the result's
  // gradient, or "" if none flows. Without these, training through the op is refused.
  std::vector<std::string> gradients;
  // For each point of the space that all letters span. Its memory traffic is that of its tensors.
  double flops = 1;
  // The sizes of letters that no input has. Those are whole.
  std::map<char, int64_t> sizes;
  // Of the result. Default: the first input's. A job's precision changes none of its types.
  std::optional<DLDataType> type;
};

// Values are their names. The first fault is kept for Build.
class ModelBuilder {
 public:
  explicit ModelBuilder(std::string_view name = "");
  ModelBuilder(ModelBuilder&&) noexcept;
  ModelBuilder& operator=(ModelBuilder&&) noexcept;
  ~ModelBuilder();

  // The path, as in "layers.0.mlp", of the nodes that follow. Pipelines, recomputation and profiles
  // go by modules.
  void SetModule(std::string_view path);

  std::string Input(std::string_view name, DLDataType type, const std::vector<Dim>& shape);
  std::string Parameter(std::string_view name, DLDataType type, const Shape& shape,
                        const Distribution& start);
  // These three copy `values`, which must be on the host.
  std::string Parameter(std::string_view name, const DLTensor& values);
  // Never trained. If it has a `next` value, each step ends by taking that.
  std::string Buffer(std::string_view name, const DLTensor& values, std::string_view next = "");
  std::string Constant(const DLTensor& values);
  // An f32 scalar, and an i64 list such as a shape.
  std::string Scalar(float value);
  std::string Ints(const std::vector<int64_t>& values);
  // Gives a parameter a second name.
  void Tie(std::string_view parameter, std::string_view alias);

  void Declare(const CustomOp& op);
  // Gives its first output.
  std::string Add(const Node& node);
  // As Add, under an id of apcc's choice.
  std::string Op(std::string_view op, const std::vector<std::string>& inputs,
                 const std::vector<Attribute>& attributes = {});
  // Makes `value` an output, under `name` if one is given.
  void Output(const std::string& value, std::string_view name = "");

  absl::StatusOr<Model> Build() const;

 private:
  struct Data;
  std::unique_ptr<Data> data_;
};

}  // namespace apcc::api

#endif  // APCC_MODEL_H_
