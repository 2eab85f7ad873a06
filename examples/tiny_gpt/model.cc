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

constexpr double kStddev = 0.02;

std::string Linear(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                   int64_t outputs) {
  const auto scope = b.Module(name);
  const std::string weight = b.Parameter("weight", {inputs, outputs}, NormalSource(kStddev));
  const std::string bias = b.Parameter("bias", {outputs}, FillSource(0));
  return b.Op("Add", {b.Op("MatMul", {x, weight}), bias});
}

std::string Norm(ProgramBuilder& b, const Sizes& sizes, std::string_view name,
                 const std::string& x) {
  const auto scope = b.Module(name);
  return b.Op("LayerNormalization", {x, b.Parameter("weight", {sizes.width}, FillSource(1)),
                                     b.Parameter("bias", {sizes.width}, FillSource(0))});
}

std::string Dropout(ProgramBuilder& b, const Sizes& sizes, const std::string& x) {
  if (sizes.dropout == 0) return x;
  return b.Op("Dropout",
              {x, b.Scalar(sizes.dropout), b.Constant(IntLiteral({}, {1}, proto::BOOL))});
}

// -infinity where a position would attend to a later one, else 0.
std::string CausalMask(ProgramBuilder& b, const Sizes& sizes) {
  const std::string hidden = b.Constant(
      FloatLiteral({sizes.sequence, sizes.sequence}, {-std::numeric_limits<double>::infinity()}));
  return b.Op("Trilu", {hidden, b.Constant(IntLiteral({}, {1}))}, {{"upper", 1}});
}

std::string Attention(ProgramBuilder& b, const Sizes& sizes, const std::string& x,
                      const std::string& mask) {
  const auto scope = b.Module("attn");
  const std::vector<std::string> qkv =
      b.MultiOp(3, "Split", {Linear(b, "c_attn", x, sizes.width, 3 * sizes.width)},
                {{"axis", -1}, {"num_outputs", 3}});
  const int64_t head_width = sizes.width / sizes.heads;
  const std::string by_head = b.Ints({-1, sizes.sequence, sizes.heads, head_width});
  auto heads = [&](const std::string& part, const std::vector<int64_t>& order) {
    return b.Op("Transpose", {b.Op("Reshape", {part, by_head})}, {{"perm", order}});
  };
  std::string scores = b.Op("MatMul", {heads(qkv[0], {0, 2, 1, 3}), heads(qkv[1], {0, 2, 3, 1})});
  scores = b.Op("Add", {b.Op("Mul", {scores, b.Scalar(1 / std::sqrt(head_width))}), mask});
  const std::string weights = Dropout(b, sizes, b.Op("Softmax", {scores}));
  std::string mixed = b.Op("MatMul", {weights, heads(qkv[2], {0, 2, 1, 3})});
  mixed = b.Op("Transpose", {mixed}, {{"perm", {0, 2, 1, 3}}});
  return Linear(b, "c_proj", b.Op("Reshape", {mixed, b.Ints({-1, sizes.sequence, sizes.width})}),
                sizes.width, sizes.width);
}

std::string Mlp(ProgramBuilder& b, const Sizes& sizes, const std::string& x) {
  const auto scope = b.Module("mlp");
  const int64_t ffn = sizes.ffn == 0 ? 4 * sizes.width : sizes.ffn;
  const std::string hidden =
      b.Op("Gelu", {Linear(b, "c_fc", x, sizes.width, ffn)}, {{"approximate", "tanh"}});
  return Linear(b, "c_proj", hidden, ffn, sizes.width);
}

}  // namespace

proto::Program BuildModel(const Sizes& sizes) {
  ProgramBuilder b("tiny_gpt");
  std::string x = b.Input("x", proto::I64, {"batch", sizes.sequence});
  const std::string labels = b.Input("labels", proto::I64, {"batch", sizes.sequence});

  std::string table;
  {
    const auto transformer = b.Module("transformer");
    table = b.Parameter("wte.weight", {sizes.vocabulary, sizes.width}, NormalSource(kStddev));
    const std::string positions =
        b.Parameter("wpe.weight", {sizes.sequence, sizes.width}, NormalSource(kStddev));
    x = Dropout(b, sizes, b.Op("Add", {b.Op("Gather", {table, x}), positions}));
    const std::string mask = CausalMask(b, sizes);
    for (int layer = 0; layer < sizes.layers; ++layer) {
      const auto block = b.Module(absl::StrCat("h.", layer));
      auto add = [&](const std::string& more) { x = b.Op("Add", {x, Dropout(b, sizes, more)}); };
      add(Attention(b, sizes, Norm(b, sizes, "ln_1", x), mask));
      add(Mlp(b, sizes, Norm(b, sizes, "ln_2", x)));
    }
    x = Norm(b, sizes, "ln_f", x);
  }
  {
    const auto head = b.Module("lm_head");
    if (sizes.tied) {
      b.Tie(table, "lm_head.weight");
    } else {
      table = b.Parameter("weight", {sizes.vocabulary, sizes.width}, NormalSource(kStddev));
    }
    x = b.NamedOp("logits", "MatMul", {x, b.Op("Transpose", {table})});
  }
  b.Output(b.NamedOp("loss", "SoftmaxCrossEntropyLoss",
                     {b.Op("Reshape", {x, b.Ints({-1, sizes.vocabulary})}),
                      b.Op("Reshape", {labels, b.Ints({-1})})}));
  return b.program();
}

}  // namespace apcc::tiny_gpt
