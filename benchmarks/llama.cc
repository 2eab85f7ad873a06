#include "benchmarks/llama.h"

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "compiler/import/program_builder.h"

namespace apcc::llama {
namespace {

constexpr double kStddev = 0.02;
constexpr double kRotaryBase = 500'000;

struct Rotation {
  std::string cos;
  std::string sin;
};

std::string Linear(ProgramBuilder& b, std::string_view name, const std::string& x, int64_t inputs,
                   int64_t outputs) {
  const auto scope = b.Module(name);
  return b.Op("MatMul", {x, b.Parameter("weight", {inputs, outputs}, NormalSource(kStddev))});
}

std::string Norm(ProgramBuilder& b, const Sizes& sizes, std::string_view name,
                 const std::string& x) {
  const auto scope = b.Module(name);
  return b.Op("RMSNormalization", {x, b.Parameter("weight", {sizes.width}, FillSource(1))});
}

// Of each position and pair, as [1, sequence, pairs].
Rotation Rotations(ProgramBuilder& b, const Sizes& sizes) {
  const auto scope = b.Module("rotary_emb");
  const int64_t pairs = sizes.width / sizes.heads / 2;
  std::vector<double> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) {
    frequencies[i] = std::pow(kRotaryBase, -static_cast<double>(i) / static_cast<double>(pairs));
  }
  const std::string positions =
      b.Op("Range", {b.Scalar(0), b.Scalar(static_cast<double>(sizes.sequence)), b.Scalar(1)});
  const std::string angles = b.Op("Mul", {b.Op("Reshape", {positions, b.Ints({1, -1, 1})}),
                                          b.Constant(FloatLiteral({pairs}, frequencies))});
  return {b.Op("Cos", {angles}), b.Op("Sin", {angles})};
}

std::string Attention(ProgramBuilder& b, const Sizes& sizes, const std::string& x,
                      const Rotation& rotation) {
  const auto scope = b.Module("self_attn");
  auto project = [&](std::string_view name, int64_t heads) {
    return Linear(b, name, x, sizes.width, heads * (sizes.width / sizes.heads));
  };
  auto rotated = [&](std::string_view name, int64_t heads) {
    return b.Op("RotaryEmbedding", {project(name, heads), rotation.cos, rotation.sin},
                {{"num_heads", heads}});
  };
  const std::string mixed =
      b.Op("Attention",
           {rotated("q_proj", sizes.heads), rotated("k_proj", sizes.key_heads),
            project("v_proj", sizes.key_heads)},
           {{"q_num_heads", sizes.heads}, {"kv_num_heads", sizes.key_heads}, {"is_causal", 1}});
  return Linear(b, "o_proj", mixed, sizes.width, sizes.width);
}

std::string Mlp(ProgramBuilder& b, const Sizes& sizes, const std::string& x) {
  const auto scope = b.Module("mlp");
  const std::string gate = b.Op("Swish", {Linear(b, "gate_proj", x, sizes.width, sizes.ffn)});
  const std::string hidden = b.Op("Mul", {gate, Linear(b, "up_proj", x, sizes.width, sizes.ffn)});
  return Linear(b, "down_proj", hidden, sizes.ffn, sizes.width);
}

}  // namespace

proto::Program BuildModel(const Sizes& sizes) {
  ProgramBuilder b("llama");
  std::string x = b.Input("x", proto::I64, {"batch", sizes.sequence});
  const std::string labels = b.Input("labels", proto::I64, {"batch", sizes.sequence});
  {
    const auto model = b.Module("model");
    {
      const auto embedding = b.Module("embed_tokens");
      const Shape table = {sizes.vocabulary, sizes.width};
      x = b.Op("Gather", {b.Parameter("weight", table, NormalSource(kStddev)), x});
    }
    const Rotation rotation = Rotations(b, sizes);
    for (int layer = 0; layer < sizes.layers; ++layer) {
      const auto block = b.Module(absl::StrCat("layers.", layer));
      x = b.Op("Add", {x, Attention(b, sizes, Norm(b, sizes, "input_layernorm", x), rotation)});
      x = b.Op("Add", {x, Mlp(b, sizes, Norm(b, sizes, "post_attention_layernorm", x))});
    }
    x = Norm(b, sizes, "norm", x);
  }
  x = Linear(b, "lm_head", x, sizes.width, sizes.vocabulary);
  b.Output(b.NamedOp("loss", "SoftmaxCrossEntropyLoss",
                     {b.Op("Reshape", {x, b.Ints({-1, sizes.vocabulary})}),
                      b.Op("Reshape", {labels, b.Ints({-1})})}));
  return b.program();
}

}  // namespace apcc::llama
