#include "compiler/check/synthetic_inputs.h"

#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/check/index_bounds.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// Of a mask's elements, and of labels.
constexpr double kShareLeftOut = 0.2;

// How many values from 0 up the type holds.
int64_t Capacity(ElementType type) {
  const int64_t bits = 8 * ByteWidth(type) - (IsUnsigned(type) ? 0 : 1);
  return int64_t{1} << std::min<int64_t>(bits, 62);
}

}  // namespace

SyntheticInputs::SyntheticInputs(const proto::Program& program, const proto::Plan& plan,
                                 const std::vector<runtime::TensorSpec>& inputs, uint64_t seed)
    : random_(seed) {
  const std::map<std::string, int64_t> bounds = IndexBounds(plan);
  for (const runtime::TensorSpec& spec : inputs) {
    Input& input = inputs_.emplace_back(Input{spec});
    // "masked_lm_labels" is no mask.
    input.mask = absl::EndsWithIgnoreCase(spec.name, "mask");
    if (const auto bound = bounds.find(spec.name); bound != bounds.end()) {
      input.bound = std::clamp<int64_t>(bound->second, 1, Capacity(spec.type));
    }
    if (spec.type == proto::I32 || spec.type == proto::I64) {
      input.ignored_label = IgnoredLabel(program, spec.name);
    }
  }
}

NamedTensors SyntheticInputs::NextBatch() {
  NamedTensors batch;
  for (const Input& input : inputs_) batch[input.spec.name] = Draw(input);
  return batch;
}

HostTensor SyntheticInputs::Draw(const Input& input) {
  HostTensor tensor = HostTensor::Zeros(input.spec.type, input.spec.shape);
  const int64_t row = input.spec.shape.empty() ? 1 : input.spec.shape.back();
  std::bernoulli_distribution leave_out(kShareLeftOut);
  std::normal_distribution<double> normal;
  std::uniform_int_distribution<int64_t> uniform(0, input.bound - 1);
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    // A row keeps both of its ends, so that a causal softmax and a mean over shifted labels always
    // have something to work on.
    const bool left_out = i % row != 0 && i % row != row - 1 && leave_out(random_);
    const int64_t flag = left_out ? 0 : 1;
    if (IsFloat(tensor.type)) {
      tensor.floats[i] = input.mask ? static_cast<double>(flag) : normal(random_);
    } else if (input.mask) {
      tensor.ints[i] = flag;
    } else {
      tensor.ints[i] = left_out && input.ignored_label ? *input.ignored_label : uniform(random_);
    }
  }
  return tensor;
}

std::string SyntheticInputs::Describe() const {
  return absl::StrJoin(inputs_, ", ", [](std::string* out, const Input& input) {
    out->append(Printable(input.spec.name));
    if (input.mask) {
      out->append(" of 0 and 1");
    } else if (IsFloat(input.spec.type)) {
      out->append(" standard normal");
    } else {
      absl::StrAppend(out, " in [0, ", input.bound, ")");
      if (input.ignored_label) absl::StrAppend(out, " or ", *input.ignored_label);
    }
  });
}

}  // namespace apcc
