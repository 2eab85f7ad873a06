#include "examples/executor/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <optional>
#include <string>

namespace executor {
namespace {

namespace op = apcc::api::op;
using apcc::api::Range;

using Function = double (*)(const double* x);

const Function* FindFunction(const std::string& name) {
  static const auto& functions = *new std::map<std::string, Function>{
      {"convert", [](const double* x) { return x[0]; }},
      {"select", [](const double* x) { return x[0] != 0 ? x[1] : x[2]; }},
      {"neg", [](const double* x) { return -x[0]; }},
      {"add", [](const double* x) { return x[0] + x[1]; }},
      {"sub", [](const double* x) { return x[0] - x[1]; }},
      {"mul", [](const double* x) { return x[0] * x[1]; }},
      {"div", [](const double* x) { return x[0] / x[1]; }},
      {"maximum", [](const double* x) { return std::max(x[0], x[1]); }},
      {"exp", [](const double* x) { return std::exp(x[0]); }},
      {"expm1", [](const double* x) { return std::expm1(x[0]); }},
      {"log", [](const double* x) { return std::log(x[0]); }},
      {"sqrt", [](const double* x) { return std::sqrt(x[0]); }},
      {"tanh", [](const double* x) { return std::tanh(x[0]); }},
      {"sigmoid", [](const double* x) { return 1 / (1 + std::exp(-x[0])); }},
      {"pow", [](const double* x) { return std::pow(x[0], x[1]); }},
      {"equal", [](const double* x) -> double { return x[0] == x[1]; }},
      {"less", [](const double* x) -> double { return x[0] < x[1]; }},
      {"less_equal", [](const double* x) -> double { return x[0] <= x[1]; }}};
  const auto found = functions.find(name);
  return found == functions.end() ? nullptr : &found->second;
}

// Sets every element of a reduction's output, even if a reduced dimension is empty.
void Clear(const Array& out, double value) {
  Shape shape = out.shape();
  for (size_t d = 0; d < shape.size(); ++d) {
    Shape step(shape.size());
    step[d] = 1;
    if (out.OffsetOf(step) == 0) shape[d] = 1;
  }
  ForEachIndex(shape, [&](const Shape& index) { out.Set(out.OffsetOf(index), value); });
}

absl::Status Run(const op::Fused& fused, const Operands& operands) {
  std::vector<const Function*> functions;
  for (const op::Fused::Node& node : fused.nodes) {
    functions.push_back(FindFunction(node.kind));
    if (functions.back() != nullptr || node.kind == "input" || node.kind == "constant") continue;
    return absl::UnimplementedError("there is no kernel for " + node.kind);
  }
  if (fused.stores.size() != 1) return absl::UnimplementedError("a kernel has one output");
  const op::Fused::Store& store = fused.stores[0];
  const Array& out = operands.out[0];
  if (!store.accumulate.empty()) Clear(out, store.accumulate == "sum" ? 0 : -HUGE_VAL);

  std::vector<double> values(fused.nodes.size());
  ForEachIndex(out.shape(), [&](const Shape& index) {
    for (size_t n = 0; n < values.size(); ++n) {
      const op::Fused::Node& node = fused.nodes[n];
      if (functions[n] != nullptr) {
        double arguments[3] = {};
        std::ranges::transform(node.arguments, arguments, [&](int a) { return values[a]; });
        values[n] = Rounded(node.type, (*functions[n])(arguments));
      } else if (node.kind == "input") {
        values[n] = operands.in[node.input].Get(operands.in[node.input].OffsetOf(index));
      } else {
        values[n] = node.type.code == kDLFloat ? node.float_constant : node.int_constant;
      }
    }
    const int64_t at = out.OffsetOf(index);
    double value = values[store.node];
    if (store.accumulate == "sum") value += out.Get(at);
    if (store.accumulate == "max") value = std::max(value, out.Get(at));
    out.Set(at, value);
  });
  return absl::OkStatus();
}

void MatMul(const Array& a, const Array& b, const Array& out) {
  const size_t rank = out.shape().size();
  ForEachIndex(out.shape(), [&](const Shape& index) {
    Shape left = index;
    Shape right = index;
    double sum = 0;
    for (int64_t k = 0; k < a.shape().back(); ++k) {
      left[rank - 1] = right[rank - 2] = k;
      sum += a.Get(a.OffsetOf(left)) * b.Get(b.OffsetOf(right));
    }
    out.Set(out.OffsetOf(index), sum);
  });
}

std::optional<int64_t> LocalRow(const std::vector<Range>& held, int64_t row) {
  int64_t before = 0;
  for (const Range& range : held) {
    if (row >= range.start && row < range.start + range.length) return before + row - range.start;
    before += range.length;
  }
  return std::nullopt;
}

// Tables and picks are [batch, outer, rows, inner], and indices [batch, picks].
absl::Status Run(const op::Lookup& lookup, const Operands& operands) {
  const bool gathers = lookup.kind == "gather";
  if (!gathers && lookup.kind != "scatter_add") {
    return absl::UnimplementedError("there is no kernel for " + lookup.kind);
  }
  const Array& in = operands.in[0];
  const Array& indices = operands.in[1];
  const Array& out = operands.out[0];
  for (int64_t i = 0; i < CountOf(out.shape()); ++i) {
    out.Set(i, operands.in.size() == 3 ? operands.in[2].Get(i) : 0);
  }
  bool is_in_range = true;
  ForEachIndex((gathers ? out : in).shape(), [&](const Shape& pick) {
    const auto row = static_cast<int64_t>(indices.Get(indices.OffsetOf({pick[0], pick[2]})));
    is_in_range = is_in_range && row >= 0 && row < lookup.rows;
    const std::optional<int64_t> local = LocalRow(lookup.held, row);
    if (!local) return;
    const Shape entry = {pick[0], pick[1], *local, pick[3]};
    const int64_t at = out.OffsetOf(gathers ? pick : entry);
    out.Set(at, out.Get(at) + in.Get(in.OffsetOf(gathers ? entry : pick)));
  });
  return is_in_range ? absl::OkStatus()
                     : absl::InvalidArgumentError("an index is outside its table");
}

std::vector<int64_t> Expanded(const std::vector<Range>& ranges) {
  std::vector<int64_t> indices;
  for (const Range& range : ranges) {
    for (int64_t i = 0; i < range.length; ++i) indices.push_back(range.start + i);
  }
  return indices;
}

void Reblock(const op::Reblock& reblock, const Array& in, const Array& out) {
  int64_t next = 0;
  for (const auto& block : reblock.blocks) {
    std::vector<std::vector<int64_t>> indices;
    Shape shape;
    for (const auto& ranges : block)
      shape.push_back(std::ssize(indices.emplace_back(Expanded(ranges))));
    ForEachIndex(shape, [&](const Shape& index) {
      int64_t in_shard = 0;
      for (size_t d = 0; d < shape.size(); ++d) {
        in_shard = in_shard * reblock.shard_shape[d] + indices[d][index[d]];
      }
      const bool writes_shard = reblock.kind == "concat";
      std::memcpy(out.bytes(writes_shard ? in_shard : next),
                  in.bytes(writes_shard ? next : in_shard), in.width());
      ++next;
    });
  }
}

}  // namespace

absl::Status RunKernel(const apcc::api::Operation& operation, const Operands& operands,
                       int microbatch) {
  const auto& [in, out] = operands;
  if (const auto* fused = std::get_if<op::Fused>(&operation)) return Run(*fused, operands);
  if (const auto* lookup = std::get_if<op::Lookup>(&operation)) return Run(*lookup, operands);
  if (const auto* matmul = std::get_if<op::MatMul>(&operation);
      matmul != nullptr && !matmul->relu && in.size() == 2) {
    MatMul(in[0], in[1], out[0]);
  } else if (const auto* reblock = std::get_if<op::Reblock>(&operation)) {
    Reblock(*reblock, in[0], out[0]);
  } else if (const auto* iota = std::get_if<op::Iota>(&operation)) {
    int64_t next = 0;
    for (const int64_t value : Expanded(iota->values)) {
      out[0].Set(next++, value + (iota->from_microbatch ? microbatch : 0));
    }
  } else {
    return absl::UnimplementedError("there is no kernel for its kind of operation");
  }
  return absl::OkStatus();
}

}  // namespace executor
