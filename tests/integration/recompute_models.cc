#include "tests/integration/recompute_models.h"

#include <limits>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

std::string Dense(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                  int64_t outputs) {
  const auto scope = b.Module(name);
  const std::string product =
      b.Op("MatMul", {x, b.Parameter("weight", {inputs, outputs}, NormalSource(0.2))});
  return b.Op("Add", {product, b.Parameter("bias", {outputs}, NormalSource(0.1))});
}

std::string Norm(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t width) {
  const auto scope = b.Module(name);
  return b.Op("LayerNormalization", {x, b.Parameter("weight", {width}, NormalSource(0.1, 1))});
}

std::string Attention(ProgramBuilder& b, const std::string& x, const std::string& mask,
                      const TransformerSize& size) {
  const auto scope = b.Module("attn");
  auto heads = [&](std::string_view name, const std::vector<int64_t>& order) {
    const std::string by_head = b.Op(
        "Reshape", {Dense(b, name, x, size.width, size.width), b.Ints({0, 0, size.heads, -1})});
    return b.Op("Transpose", {by_head}, {{"perm", order}});
  };
  std::string y = b.Op("MatMul", {heads("in_q", {0, 2, 1, 3}), heads("in_k", {0, 2, 3, 1})});
  y = TrainingDropout(b, b.Op("Softmax", {b.Op("Add", {b.Op("Mul", {y, b.Scalar(0.5)}), mask})}),
                      0.25);
  y = b.Op("Transpose", {b.Op("MatMul", {y, heads("in_v", {0, 2, 1, 3})})},
           {{"perm", {0, 2, 1, 3}}});
  return Dense(b, "out", b.Op("Reshape", {y, b.Ints({0, 0, -1})}), size.width, size.width);
}

}  // namespace

proto::Program ResidualMlp(int layers, int64_t rows, int64_t width, int64_t hidden) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {rows, width});
  for (int layer = 0; layer < layers; ++layer) {
    const auto scope = b.Module(absl::StrCat("layers.", layer));
    const std::string inner = b.Op("Tanh", {Linear(b, "up", x, width, hidden)});
    x = b.Op("Add", {x, Linear(b, "down", inner, hidden, width)});
  }
  b.Output(MeanSquare(b, x), "loss");
  return b.program();
}

proto::Program Transformer(const TransformerSize& size) {
  ProgramBuilder b;
  std::string x = b.Input("x", proto::F32, {size.batch, size.sequence, 4});
  x = Dense(b, "stem", x, 4, size.width);
  const std::string hidden = b.Constant(
      FloatLiteral({size.sequence, size.sequence}, {-std::numeric_limits<double>::infinity()}));
  const std::string mask = b.Op("Trilu", {hidden, b.Constant(IntLiteral({}, {1}))}, {{"upper", 1}});
  for (int layer = 0; layer < size.layers; ++layer) {
    const auto block = b.Module(absl::StrCat("h.", layer));
    x = b.Op("Add", {x, TrainingDropout(b, Attention(b, Norm(b, "ln_1", x, size.width), mask, size),
                                        0.25)});
    std::string y = Norm(b, "ln_2", x, size.width);
    {
      const auto mlp = b.Module("mlp");
      y = b.Op("Gelu", {Dense(b, "in_fc", y, size.width, 4 * size.width)},
               {{"approximate", "tanh"}});
      y = TrainingDropout(b, Dense(b, "out", y, 4 * size.width, size.width), 0.25);
    }
    x = b.Op("Add", {x, y});
  }
  b.Output(MeanSquare(b, Dense(b, "head", x, size.width, 2)), "loss");
  return b.program();
}

proto::Program WithoutModules(proto::Program program) {
  for (proto::Node& node : *program.mutable_nodes()) node.clear_module();
  return program;
}

int64_t KeptBytes(const plan::Plan& plan) {
  const plan::RankProgram program = MustSpecialize(plan, 0);
  std::set<int> written;
  int64_t bytes = 0;
  for (const plan::Section& section : program.sections) {
    for (const plan::Instruction& instruction : section.instructions) {
      if (section.name == "forward") {
        for (const plan::View& view : instruction.outputs) written.insert(view.buffer);
      } else if (section.name == "backward") {
        for (const plan::View& view : instruction.inputs) {
          if (written.erase(view.buffer) > 0) bytes += program.buffers[view.buffer].bytes;
        }
      }
    }
  }
  return bytes;
}

}  // namespace apcc
