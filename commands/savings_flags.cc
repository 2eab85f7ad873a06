#include "commands/savings_flags.h"

#include <limits>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "commands/flag_values.h"
#include "compiler/job/validate_savings.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

Choices<proto::ElementType> Precisions() {
  return {{"f32", proto::F32}, {"bf16", proto::BF16}, {"f16", proto::F16}};
}

Choices<proto::Recompute> ModuleRecomputations() {
  return {{"none", proto::RECOMPUTE_NONE},
          {"selective", proto::RECOMPUTE_SELECTIVE},
          {"full", proto::RECOMPUTE_FULL}};
}

Choices<proto::Recompute> Recomputations() {
  Choices<proto::Recompute> choices = ModuleRecomputations();
  choices.emplace_back("auto", proto::RECOMPUTE_AUTO);
  return choices;
}

std::optional<int64_t> ParseRanks(std::string_view text) {
  int64_t ranks = 0;
  if (!absl::SimpleAtoi(text, &ranks) || ranks < 1) return std::nullopt;
  return ranks;
}

}  // namespace

FlagGroup SavingsFlags::Declare() {
  return {
      "SAVING MEMORY",
      {IntegerFlag({"--zero", "0..3",
                    "Splits training state over the ranks that would hold copies: 1 the "
                    "optimizer's, 2 gradients too, 3 parameters too. Default: 0"},
                   zero_, 0, kLastZeroStage),
       RepeatedFlag({"--zero-axis", "AXIS",
                     "An axis to split it over, or several, as in a+b. Repeatable. Default: those "
                     "that split the batch"},
                    zero_axes_),
       TextFlag(
           {"--zero-group", "node|N",
            "Splits it within a node, or within groups of N ranks, and replicates it across them"},
           zero_group_),
       TextFlag({"--reshard-after-forward", "true|false|N",
                 "What ZeRO 3 keeps of a parameter until the backward pass: the rank's own shard, "
                 "all of it, or a shard over N ranks. Default: true"},
                reshard_after_forward_),
       IntegerFlag({"--prefetch", "N", "How many layers ahead a gather starts. Default: 1"},
                   prefetch_, 0, std::numeric_limits<int32_t>::max()),
       IntegerFlag({"--communicators", "N",
                    "Gathers and gradient reductions take turns on this many. Default: 1"},
                   communicators_, 1, kMaxCommunicators),
       ChoiceFlag("--precision", Precisions(),
                  "16 bits means mixed, with f32 master weights. Default: as the model computes",
                  precision_),
       ChoiceFlag("--gradient-precision", Precisions(),
                  "The type in which gradients are reduced. Default: the one that computes them",
                  gradient_precision_),
       ChoiceFlag("--recompute", Recomputations(),
                  "What the backward pass computes again: attention's scores, all of each block, "
                  "or the least that fits --memory. Default: none",
                  recompute_),
       RepeatedFlag({"--recompute-module", "GLOB=MODE",
                     "none, selective or full, for the modules whose paths match. Repeatable; the "
                     "last match wins"},
                    recompute_modules_),
       SwitchFlag({"--lean-recompute", "",
                   "With `full`, skips what no gradient reads, such as a block's last matmul. "
                   "Faster, in the same memory"},
                  lean_recompute_)}};
}

absl::Status SavingsFlags::Apply(proto::Job& job) const {
  if (zero_) job.mutable_zero()->set_stage(static_cast<int32_t>(*zero_));
  ApplyZeroAxes(job);
  ABSL_RETURN_IF_ERROR(ApplyZeroGroup(job));
  ABSL_RETURN_IF_ERROR(ApplyReshardAfterForward(job));
  if (prefetch_) job.mutable_zero()->set_prefetch(static_cast<int32_t>(*prefetch_));
  if (communicators_) job.set_communicators(static_cast<int32_t>(*communicators_));
  if (precision_) job.set_precision(*precision_);
  if (gradient_precision_) job.set_gradient_precision(*gradient_precision_);
  if (recompute_) job.set_recompute(*recompute_);
  if (lean_recompute_) job.set_lean_recompute(true);
  return ApplyModules(job);
}

void SavingsFlags::ApplyZeroAxes(proto::Job& job) const {
  if (zero_axes_.empty()) return;
  job.mutable_zero()->clear_axes();
  for (const std::string& text : zero_axes_) {
    for (const std::string_view axis : absl::StrSplit(text, absl::ByAnyChar("+,"))) {
      job.mutable_zero()->add_axes(absl::StripAsciiWhitespace(axis));
    }
  }
}

absl::Status SavingsFlags::ApplyZeroGroup(proto::Job& job) const {
  if (zero_group_.empty()) return absl::OkStatus();
  if (absl::EqualsIgnoreCase(zero_group_, "node")) {
    job.mutable_zero()->set_within_node(true);
  } else if (const std::optional<int64_t> ranks = ParseRanks(zero_group_)) {
    job.mutable_zero()->set_group_size(*ranks);
  } else {
    return Invalid("--zero-group: ", Quoted(zero_group_), " is not node or a number of ranks");
  }
  return absl::OkStatus();
}

absl::Status SavingsFlags::ApplyReshardAfterForward(proto::Job& job) const {
  if (reshard_after_forward_.empty()) return absl::OkStatus();
  if (absl::EqualsIgnoreCase(reshard_after_forward_, "true")) {
    job.mutable_zero()->clear_between_uses();
  } else if (absl::EqualsIgnoreCase(reshard_after_forward_, "false")) {
    job.mutable_zero()->set_keep_whole(true);
  } else if (const std::optional<int64_t> ranks = ParseRanks(reshard_after_forward_)) {
    job.mutable_zero()->set_keep_sharded_over(*ranks);
  } else {
    return Invalid("--reshard-after-forward: ", Quoted(reshard_after_forward_),
                   " is not true, false or a number of ranks");
  }
  return absl::OkStatus();
}

absl::Status SavingsFlags::ApplyModules(proto::Job& job) const {
  for (const std::string& text : recompute_modules_) {
    const std::optional<PatternValue> parts = SplitPatternValue(text);
    if (!parts) {
      return Invalid("--recompute-module: ", Quoted(text),
                     " is not GLOB=MODE; write it as in --recompute-module '*.mlp=full'");
    }
    const absl::StatusOr<proto::Recompute> mode = ParseChoice(parts->value, ModuleRecomputations());
    if (!mode.ok()) return Invalid("--recompute-module: ", mode.status().message());
    proto::ModuleSettings* module = job.add_modules();
    module->set_pattern(parts->pattern);
    module->set_recompute(*mode);
  }
  return absl::OkStatus();
}

}  // namespace apcc::cli
