#include "passes/fusion/canonical_einsum.h"

#include <iterator>
#include <string>

#include "ir/dialect/builder.h"
#include "passes/fusion/views.h"

namespace apcc {
namespace {

// The labels of `term` in the order of `order`.
std::string Sorted(llvm::StringRef term, llvm::StringRef order) {
  std::string labels;
  llvm::copy_if(order, std::back_inserter(labels), [&](char c) { return term.contains(c); });
  return labels;
}

Value Permute(Builder& b, Value value, llvm::StringRef from, llvm::StringRef to) {
  SmallVector<int64_t> order;
  for (char label : to) order.push_back(static_cast<int64_t>(from.find(label)));
  return b.Transpose(value, order);
}

}  // namespace

void CanonicalizeEinsum(EinsumOp op) {
  const auto [left, right, result] = op.getTerms();
  std::string batch;
  std::string rows;
  std::string summed;
  std::string columns;
  for (char label : result) {
    (!right.contains(label) ? rows : (left.contains(label) ? batch : columns)) += label;
  }
  llvm::copy_if(left, std::back_inserter(summed),
                [term = result](char c) { return !term.contains(c); });
  const std::string order = batch + rows + summed + columns;

  Builder b(op);
  auto arrange = [&](Value operand, llvm::StringRef term) {
    Value permuted = Permute(b, operand, term, Sorted(term, order));
    if (!FindView(permuted)) permuted = Permute(b, b.Copy(operand), term, Sorted(term, order));
    return ViewOf(permuted).IsDense() ? permuted : b.Copy(permuted);
  };
  Value lhs = arrange(op.getLhs(), left);
  Value rhs = arrange(op.getRhs(), right);
  const std::string product_labels = Sorted(result, order);
  Value product =
      b.Einsum(Sorted(left, order) + "," + Sorted(right, order) + "->" + product_labels, lhs, rhs);
  const Sharding& layout = ShardingOf(op);
  product.setType(WithSharding(TypeOf(product),
                               ShardingOf(product).WithPartial(layout.partial, layout.reduction)));
  Value replacement = Permute(b, product, product_labels, result);
  replacement.setType(op.getType());
  op.replaceAllUsesWith(replacement);
  op.erase();
}

}  // namespace apcc
