#include "examples/tiny_gpt/model.h"

#include <cmath>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/program_builder.h"

namespace apcc::tiny_gpt {
namespace {

constexpr int kLayers = 2;
constexpr int64_t kVocabulary = 256;
constexpr int64_t kHeads = 4;
constexpr int64_t kHeadWidth = 16;
constexpr int64_t kWidth = kHeads * kHeadWidth;
constexpr double kStddev = 0.02;

std::string Linear(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                   int64_t outputs) {
  const auto scope = b.Module(name);
  const std::string weight = b.Parameter("weight", {inputs, outputs}, NormalSource(kStddev));
  const std::string bias = b.Parameter("bias", {outputs}, FillSource(0));
  return b.Op("Add", {b.Op("MatMul", {x, weight}), bias});
}

std::string Norm(ProgramBuilder& b, std::string_view name, const std::string& x) {
  const auto scope = b.Module(name);
  return b.Op("LayerNormalization", {x, b.Parameter("weight", {kWidth}, FillSource(1)),
                                     b.Parameter("bias", {kWidth}, FillSource(0))});
}

// -infinity where a position would attend to a later one, else 0.
std::string CausalMask(ProgramBuilder& b) {
  const std::string hidden =
      b.Constant(FloatLiteral({kSequence, kSequence}, {-std::numeric_limits<double>::infinity()}));
  return b.Op("Trilu", {hidden, b.Constant(IntLiteral({}, {1}))}, {{"upper", 1}});
}

std::string Attention(ProgramBuilder& b, const std::string& x, const std::string& mask) {
  const auto scope = b.Module("attn");
  const std::vector<std::string> qkv = b.MultiOp(
      3, "Split", {Linear(b, "c_attn", x, kWidth, 3 * kWidth)}, {{"axis", -1}, {"num_outputs", 3}});
  const std::string by_head = b.Ints({-1, kSequence, kHeads, kHeadWidth});
  auto heads = [&](const std::string& part, const std::vector<int64_t>& order) {
    return b.Op("Transpose", {b.Op("Reshape", {part, by_head})}, {{"perm", order}});
  };
  std::string scores = b.Op("MatMul", {heads(qkv[0], {0, 2, 1, 3}), heads(qkv[1], {0, 2, 3, 1})});
  scores = b.Op("Add", {b.Op("Mul", {scores, b.Scalar(1 / std::sqrt(kHeadWidth))}), mask});
  std::string mixed = b.Op("MatMul", {b.Op("Softmax", {scores}), heads(qkv[2], {0, 2, 1, 3})});
  mixed = b.Op("Transpose", {mixed}, {{"perm", {0, 2, 1, 3}}});
  return Linear(b, "c_proj", b.Op("Reshape", {mixed, b.Ints({-1, kSequence, kWidth})}), kWidth,
                kWidth);
}

std::string Mlp(ProgramBuilder& b, const std::string& x) {
  const auto scope = b.Module("mlp");
  const std::string hidden =
      b.Op("Gelu", {Linear(b, "c_fc", x, kWidth, 4 * kWidth)}, {{"approximate", "tanh"}});
  return Linear(b, "c_proj", hidden, 4 * kWidth, kWidth);
}

}  // namespace

proto::Program BuildModel() {
  ProgramBuilder b("tiny_gpt");
  std::string x = b.Input("x", proto::I64, {"batch", kSequence});
  const std::string labels = b.Input("labels", proto::I64, {"batch", kSequence});

  std::string table;
  {
    const auto transformer = b.Module("transformer");
    table = b.Parameter("wte.weight", {kVocabulary, kWidth}, NormalSource(kStddev));
    const std::string positions =
        b.Parameter("wpe.weight", {kSequence, kWidth}, NormalSource(kStddev));
    x = b.Op("Add", {b.Op("Gather", {table, x}), positions});
    const std::string mask = CausalMask(b);
    for (int layer = 0; layer < kLayers; ++layer) {
      const auto block = b.Module(absl::StrCat("h.", layer));
      x = b.Op("Add", {x, Attention(b, Norm(b, "ln_1", x), mask)});
      x = b.Op("Add", {x, Mlp(b, Norm(b, "ln_2", x))});
    }
    x = Norm(b, "ln_f", x);
  }
  {
    const auto head = b.Module("lm_head");
    b.Tie(table, "lm_head.weight");
    x = b.NamedOp("logits", "MatMul", {x, b.Op("Transpose", {table})});
  }
  b.Output(b.NamedOp(
      "loss", "SoftmaxCrossEntropyLoss",
      {b.Op("Reshape", {x, b.Ints({-1, kVocabulary})}), b.Op("Reshape", {labels, b.Ints({-1})})}));
  return b.program();
}

}  // namespace apcc::tiny_gpt
