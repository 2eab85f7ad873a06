#include "runtime/cuda/indexing/launch_list.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "runtime/cuda/alignment.h"
#include "runtime/cuda/indexing/indexing_headers.h"
#include "runtime/index_error.h"
#include "support/rounding.h"

namespace apcc::cuda::indexing {
namespace {

std::string TextOf(const Launch& launch) {
  std::vector<std::string> parameters;
  std::vector<std::string> names;
  for (const Argument& argument : launch.arguments) {
    names.push_back(absl::StrCat("a", names.size()));
    parameters.push_back(absl::StrCat(argument.type, " ", names.back()));
  }
  return absl::Substitute(
      "#include \"runtime/cuda/indexing/$0\"\n"
      "struct Shape {\n$1};\n"
      "extern \"C\" __global__ void __launch_bounds__($2, $3) $4($5) {\n"
      "  indexing::$6<Shape>($7);\n"
      "}\n",
      launch.file, launch.shape, launch.threads, launch.resident_blocks, launch.name,
      absl::StrJoin(parameters, ", "), launch.function, absl::StrJoin(names, ", "));
}

uint64_t ValueOf(const Argument& argument, const KernelCall& call) {
  switch (argument.kind) {
    case Argument::Kind::kInput:
      return reinterpret_cast<uint64_t>(call.inputs[argument.value]);
    case Argument::Kind::kOutput:
      return reinterpret_cast<uint64_t>(call.outputs[0]);
    case Argument::Kind::kScratch:
      return reinterpret_cast<uint64_t>(call.scratch) + argument.value;
    case Argument::Kind::kFault:
      return reinterpret_cast<uint64_t>(call.fault);
    case Argument::Kind::kNumber:
      break;
  }
  return argument.value;
}

}  // namespace

int64_t VectorBytes(const std::vector<int64_t>& multiples) {
  int64_t bits = 16;
  for (const int64_t multiple : multiples) bits |= multiple;
  return LowestBit(bits);
}

std::string UnitType(int64_t bytes) {
  return bytes == 16 ? "Vector<u32, 4>" : absl::StrCat("u", 8 * bytes);
}

void LaunchList::Add(Launch launch) {
  if (launch.blocks == 0) return;
  const Function& function =
      jit_.Add({launch.name, TextOf(launch), kIndexingHeaders, launch.threads});
  steps_.push_back({&function, launch.blocks, std::move(launch.arguments)});
}

Argument LaunchList::Scratch(const std::string& element, int64_t bytes) {
  const int64_t offset = scratch_bytes_;
  scratch_bytes_ += RoundUp(bytes, kAllocationAlignment);
  return {element + "*", Argument::Kind::kScratch, offset};
}

Argument LaunchList::IndexFault(ElementType index_type, int64_t rows) {
  checked_ = {index_type, rows};
  return {"Fault*", Argument::Kind::kFault};
}

absl::Status LaunchList::Enqueue(const KernelCall& call) const {
  const auto value_of = [&](const Argument& argument) { return ValueOf(argument, call); };
  for (const Step& step : steps_) {
    ABSL_RETURN_IF_ERROR(
        step.function->LaunchWithValuesOf(step.blocks, call.stream, step.arguments, value_of));
  }
  return absl::OkStatus();
}

absl::Status LaunchList::Explain(int64_t value) const {
  return runtime::IndexOutsideTable(checked_->type, value, checked_->rows);
}

}  // namespace apcc::cuda::indexing
