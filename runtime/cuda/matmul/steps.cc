#include "runtime/cuda/matmul/steps.h"

#include <algorithm>
#include <utility>

#include "runtime/cuda/alignment.h"
#include "runtime/cuda/fused/fused.h"
#include "support/rounding.h"

namespace apcc::cuda {
namespace {

std::shared_ptr<const plan::Expression> SumExpression(ElementType type, int terms, bool relu) {
  using Node = plan::Expression::Node;
  auto expression = std::make_shared<plan::Expression>();
  const auto push = [&](Node::Kind kind, int input = 0) {
    expression->nodes.push_back({.kind = kind, .type = type, .input = input});
    return static_cast<int>(expression->nodes.size()) - 1;
  };
  int value = push(terms == 0 ? Node::Kind::kConstant : Node::Kind::kInput);
  const auto apply = [&](proto::ScalarFunction function, int other) {
    const int first = std::exchange(value, push(Node::Kind::kFunction));
    expression->nodes[value].function = function;
    expression->nodes[value].arguments = {first, other};
  };
  for (int term = 1; term < terms; ++term) apply(proto::ADD, push(Node::Kind::kInput, term));
  if (relu) apply(proto::MAXIMUM, push(Node::Kind::kConstant));
  expression->stores.push_back({.node = value});
  return expression;
}

}  // namespace

Steps::Steps(const KernelRequest& request)
    : device_(request.device), width_(ByteWidth(request.instruction.outputs[0].type)) {
  std::ranges::copy(request.input_alignments, alignments_.begin());
  alignments_[Place::kOutput] = request.output_alignments[0];
  alignments_[Place::kScratch] = kAllocationAlignment;
}

int Steps::Alignment(const Place& place) const {
  const int64_t bits = alignments_[place.memory] | place.offset * width_;
  return LowestBit(bits);
}

Place Steps::Reserve(int64_t elements) {
  const Place place{Place::kScratch, reserved_bytes_ / width_};
  reserved_bytes_ += RoundUp(elements * width_, kAllocationAlignment);
  return place;
}

void Steps::AddProduct(std::unique_ptr<Kernel> kernel, const Product& product) {
  Add({std::move(kernel),
       {product.places.begin(), product.places.begin() + (product.adds ? 3 : 2)},
       product.places[Product::kResult]});
}

absl::Status Steps::AddSum(std::vector<plan::View> terms, bool relu, const plan::View& target) {
  Step step{.output = {target.buffer, target.offset}};
  std::vector<int> alignments;
  alignments.reserve(terms.size());
  for (const plan::View& term : terms) {
    alignments.push_back(Alignment(step.inputs.emplace_back(term.buffer, term.offset)));
  }
  const plan::Fused sum{SumExpression(target.type, static_cast<int>(terms.size()), relu)};
  sums_.push_back({.operation = sum, .inputs = std::move(terms), .outputs = {target}});
  ABSL_ASSIGN_OR_RETURN(
      step.kernel, PrepareFused({sums_.back(), device_, alignments, {Alignment(step.output)}}));
  Add(std::move(step));
  return absl::OkStatus();
}

absl::Status Steps::Enqueue(const KernelCall& call) const {
  const auto writable = [&](const Place& place) {
    return (place.memory == Place::kOutput ? call.outputs[0] : call.scratch) +
           place.offset * width_;
  };
  for (const Step& step : steps_) {
    std::array<const std::byte*, 3> inputs = {};
    std::ranges::transform(step.inputs, inputs.begin(), [&](const Place& place) {
      return place.memory < Place::kOutput ? call.inputs[place.memory] + place.offset * width_
                                           : writable(place);
    });
    std::byte* output = writable(step.output);
    ABSL_RETURN_IF_ERROR(step.kernel->Enqueue({.inputs = {inputs.data(), step.inputs.size()},
                                               .outputs = {&output, 1},
                                               .scratch = call.scratch + reserved_bytes_,
                                               .stream = call.stream}));
  }
  return absl::OkStatus();
}

void Steps::Add(Step step) {
  step_scratch_bytes_ = std::max(step_scratch_bytes_, step.kernel->scratch_bytes());
  steps_.push_back(std::move(step));
}

}  // namespace apcc::cuda
