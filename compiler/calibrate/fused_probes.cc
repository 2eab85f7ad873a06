#include "compiler/calibrate/fused_probes.h"

#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace apcc::calibration {
namespace {

using plan::View;
using Node = plan::Expression::Node;

// Its methods give the number of a new node.
class Fusion {
 public:
  int Read(const View& view) {
    inputs_.push_back(view);
    return Add({.type = view.type, .input = static_cast<int>(inputs_.size()) - 1});
  }
  int Constant(double value, ElementType type = proto::F32) {
    return Add({.kind = Node::Kind::kConstant,
                .type = type,
                .float_constant = value,
                .int_constant = static_cast<int64_t>(value)});
  }
  // The result has the last argument's type, unless it is given.
  int Apply(proto::ScalarFunction function, std::vector<int> arguments,
            std::optional<ElementType> type = std::nullopt) {
    const ElementType result = type.value_or(expression_.nodes[arguments.back()].type);
    return Add({.kind = Node::Kind::kFunction,
                .type = result,
                .arguments = std::move(arguments),
                .function = function});
  }
  int RowSum(int node) {
    return Add({.kind = Node::Kind::kRowReduction, .arguments = {node}, .reduction = proto::SUM});
  }

  void Store(int node, const View& view, std::optional<proto::Reduction> accumulate = {}) {
    expression_.stores.push_back({node, accumulate});
    outputs_.push_back(view);
  }
  void AddTo(ProbeBuilder& probes, int row_rank = 0) const {
    probes.Add(plan::Fused{std::make_shared<plan::Expression>(expression_), row_rank}, inputs_,
               outputs_);
  }

 private:
  int Add(Node node) {
    expression_.nodes.push_back(std::move(node));
    return static_cast<int>(expression_.nodes.size()) - 1;
  }

  plan::Expression expression_;
  std::vector<View> inputs_;
  std::vector<View> outputs_;
};

View InEveryRow(const View& row, int64_t rows) { return Viewed(row, {rows, row.shape[0]}, {0, 1}); }

}  // namespace

void AddSum(int inputs, int64_t elements, ProbeBuilder& probes, ElementType type) {
  Fusion fusion;
  const auto read = [&] { return fusion.Read(probes.Input(type, {elements})); };
  int sum = inputs == 0 ? fusion.Constant(1, type) : read();
  for (int i = 1; i < inputs; ++i) sum = fusion.Apply(proto::ADD, {sum, read()});
  fusion.Store(sum, probes.Output(type, {elements}));
  fusion.AddTo(probes);
}

void AddUpdate(int tensors, int64_t elements, ProbeBuilder& probes) {
  Fusion fusion;
  const int goal = fusion.Read(probes.Input(proto::F32, {elements}));
  for (int i = 0; i < tensors; ++i) {
    const View state = probes.State({elements});
    const int sum = fusion.Apply(proto::ADD, {fusion.Read(state), goal});
    fusion.Store(fusion.Apply(proto::MUL, {sum, fusion.Constant(0.5)}), state);
  }
  fusion.AddTo(probes);
}

void AddChain(const Chain& chain, int64_t elements, ProbeBuilder& probes) {
  Fusion fusion;
  const int input = fusion.Read(probes.Input(chain.type, {elements}));
  int value = input;
  for (int i = 0; i < chain.length; ++i) {
    value = fusion.Apply(chain.function,
                         chain.arguments == 1 ? std::vector{value} : std::vector{value, input});
  }
  fusion.Store(value, probes.Output(chain.type, {elements}));
  fusion.AddTo(probes);
}

void AddDropout(int64_t rows, int64_t width, ProbeBuilder& probes) {
  Fusion fusion;
  const Shape shape = {rows, width};
  const int key = fusion.Read(Viewed(probes.Indices({{0, rows}}), shape, {1, 0}));
  const int counter = fusion.Read(InEveryRow(probes.Indices({{0, width}}), rows));
  const int drops = fusion.Apply(
      proto::LESS, {fusion.Apply(proto::RANDOM, {key, counter}), fusion.Constant(1e18, proto::I64)},
      proto::BOOL);
  fusion.Store(fusion.Apply(proto::SELECT, {drops, fusion.Constant(0),
                                            fusion.Read(probes.Input(proto::F32, shape))}),
               probes.Output(proto::F32, shape));
  fusion.AddTo(probes);
}

void AddNormalization(int64_t rows, int64_t width, ProbeBuilder& probes) {
  Fusion fusion;
  int value = fusion.Read(probes.Input(proto::F32, {rows, width}));
  for (int i = 0; i < 2; ++i) {
    const int share = fusion.Apply(proto::DIV, {fusion.Constant(1), fusion.RowSum(value)});
    value = fusion.Apply(proto::MUL, {value, share});
  }
  fusion.Store(value, probes.Output(proto::F32, {rows, width}));
  fusion.AddTo(probes, /*row_rank=*/1);
}

void AddScaling(int64_t rows, int64_t width, ProbeBuilder& probes) {
  Fusion fusion;
  const int weights = fusion.Read(InEveryRow(probes.Input(proto::F32, {width}), rows));
  int value = fusion.Read(probes.Input(proto::F32, {rows, width}));
  for (int i = 0; i < 4; ++i) value = fusion.Apply(proto::MUL, {value, weights});
  fusion.Store(value, probes.Output(proto::F32, {rows, width}));
  fusion.AddTo(probes);
}

void AddColumnSums(int64_t rows, int64_t width, ProbeBuilder& probes) {
  Fusion fusion;
  const int input = fusion.Read(probes.Input(proto::F32, {rows, width}));
  int power = input;
  for (int i = 0; i < 3; ++i) {
    if (i > 0) power = fusion.Apply(proto::MUL, {power, input});
    fusion.Store(power, InEveryRow(probes.Output(proto::F32, {width}), rows), proto::SUM);
  }
  fusion.AddTo(probes);
}

void AddTransposition(int64_t rows, int64_t width, ProbeBuilder& probes) {
  Fusion fusion;
  const View input = Viewed(probes.Input(proto::F32, {width, rows}), {rows, width}, {1, rows});
  fusion.Store(fusion.Read(input), probes.Output(proto::F32, {rows, width}));
  fusion.AddTo(probes);
}

}  // namespace apcc::calibration
