#include "compiler/job/validate_savings.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

absl::Status ValidateStage(std::string_view what, int32_t stage) {
  if (stage >= 0 && stage <= kLastZeroStage) return absl::OkStatus();
  return Invalid(what, " is ", stage, "; it must be 0, 1, 2 or 3");
}

absl::Status ValidateZero(const proto::Zero& zero) {
  ABSL_RETURN_IF_ERROR(ValidateStage("the ZeRO stage", zero.stage()));
  for (const std::string& axis : zero.axes()) {
    if (axis.empty()) return Invalid("an axis of --zero-axis is empty; name one, such as dp");
    if (std::ranges::count(zero.axes(), axis) > 1) {
      return Invalid("--zero-axis names the axis ", Quoted(axis), " twice");
    }
  }
  if (zero.has_group_size() && zero.group_size() < 1) {
    return Invalid("--zero-group is ", zero.group_size(), "; a group has at least 1 rank");
  }
  if (zero.has_keep_sharded_over() && zero.keep_sharded_over() < 1) {
    return Invalid("--reshard-after-forward is ", zero.keep_sharded_over(),
                   "; a group has at least 1 rank");
  }
  if (zero.prefetch() < 0) {
    return Invalid("--prefetch is ", zero.prefetch(), "; it cannot be negative");
  }
  return absl::OkStatus();
}

bool Is16Bits(proto::ElementType type) { return type == proto::F16 || type == proto::BF16; }

std::string NameOf(proto::ElementType type) {
  if (!proto::ElementType_IsValid(type)) return absl::StrCat(static_cast<int>(type));
  return absl::AsciiStrToLower(proto::ElementType_Name(type));
}

absl::Status ValidatePrecision(const proto::Job& job) {
  const proto::ElementType compute = job.precision();
  const proto::ElementType gradients = job.gradient_precision();
  for (const auto& [flag, type] :
       {std::pair{"--precision", compute}, {"--gradient-precision", gradients}}) {
    if (type == proto::ELEMENT_TYPE_UNSPECIFIED || type == proto::F32 || Is16Bits(type)) continue;
    return Invalid(flag, " is ", NameOf(type), "; it must be f32, bf16 or f16");
  }
  if (Is16Bits(compute) && Is16Bits(gradients) && compute != gradients) {
    return Invalid("--gradient-precision is ", NameOf(gradients),
                   ", but gradients are computed in ", NameOf(compute),
                   "; reduce them in that type, or in f32");
  }
  return absl::OkStatus();
}

absl::Status ValidateModule(const proto::ModuleSettings& module) {
  if (module.pattern().empty()) {
    return Invalid("an entry of `modules` has no pattern; give a path, or a glob such as '*.mlp'");
  }
  const std::string name = Quoted(module.pattern());
  if (!module.has_recompute() && !module.has_zero_stage() &&
      module.place_case() == proto::ModuleSettings::PLACE_NOT_SET) {
    return Invalid("the settings of the module ", name,
                   " change nothing; give `recompute`, `zero_stage`, `stage` or `mesh`");
  }
  if (!proto::Recompute_IsValid(module.recompute()) ||
      module.recompute() == proto::RECOMPUTE_AUTO) {
    return Invalid("`recompute` of the module ", name,
                   " must be RECOMPUTE_NONE, RECOMPUTE_SELECTIVE or RECOMPUTE_FULL");
  }
  return ValidateStage(absl::StrCat("the ZeRO stage of the module ", name), module.zero_stage());
}

}  // namespace

absl::Status ValidateSavings(const proto::Job& job) {
  ABSL_RETURN_IF_ERROR(ValidateZero(job.zero()));
  if (job.has_communicators() &&
      (job.communicators() < 1 || job.communicators() > kMaxCommunicators)) {
    return Invalid("--communicators is ", job.communicators(), "; it must be from 1 to ",
                   kMaxCommunicators);
  }
  ABSL_RETURN_IF_ERROR(ValidatePrecision(job));
  if (!proto::Recompute_IsValid(job.recompute())) {
    return Invalid("`recompute` is ", job.recompute(),
                   "; it must be RECOMPUTE_NONE, RECOMPUTE_SELECTIVE, RECOMPUTE_FULL or "
                   "RECOMPUTE_AUTO");
  }
  for (const proto::ModuleSettings& module : job.modules()) {
    ABSL_RETURN_IF_ERROR(ValidateModule(module));
  }
  return absl::OkStatus();
}

}  // namespace apcc
