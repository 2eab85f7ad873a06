// Writes the expression of a Fused instruction node by node.
#ifndef APCC_RUNTIME_CONFORMANCE_EXPRESSION_BUILDER_H_
#define APCC_RUNTIME_CONFORMANCE_EXPRESSION_BUILDER_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"

namespace apcc::runtime {

// Each method returns the new node.
struct ExpressionBuilder {
  using Node = plan::Expression::Node;

  int Add(const Node& node) {
    expression.nodes.push_back(node);
    return static_cast<int>(expression.nodes.size()) - 1;
  }
  ElementType TypeOf(int node) const { return expression.nodes[node].type; }

  int Input(int input, ElementType type = proto::F32) {
    return Add({.type = type, .input = input});
  }
  int Constant(double value, ElementType type = proto::F32) {
    return Add({.kind = Node::Kind::kConstant,
                .type = type,
                .float_constant = value,
                .int_constant = static_cast<int64_t>(value)});
  }
  int Apply(proto::ScalarFunction function, const std::vector<int>& arguments, ElementType type) {
    return Add({.kind = Node::Kind::kFunction,
                .type = type,
                .arguments = arguments,
                .function = function});
  }
  int Apply(proto::ScalarFunction function, const std::vector<int>& arguments) {
    const bool compares = function >= proto::EQUAL && function <= proto::LESS_EQUAL;
    return Apply(function, arguments, compares ? proto::BOOL : TypeOf(arguments.back()));
  }
  int Reduce(proto::Reduction reduction, int argument) {
    return Add({.kind = Node::Kind::kRowReduction,
                .type = TypeOf(argument),
                .arguments = {argument},
                .reduction = reduction});
  }

  plan::Fused Finish(const std::vector<plan::Expression::Store>& stores, int row_rank = 0) const {
    return {std::make_shared<plan::Expression>(plan::Expression{expression.nodes, stores}),
            row_rank};
  }

  plan::Expression expression;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_CONFORMANCE_EXPRESSION_BUILDER_H_
