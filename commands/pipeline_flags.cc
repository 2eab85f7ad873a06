#include "commands/pipeline_flags.h"

#include <limits>

#include "absl/status/status_macros.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "commands/flag_values.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {

FlagGroup PipelineFlags::Declare() {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  const Choices<proto::Pipeline::Schedule> schedules = {
      {"gpipe", proto::Pipeline::GPIPE},
      {"1f1b", proto::Pipeline::ONE_F_ONE_B},
      {"interleaved", proto::Pipeline::INTERLEAVED},
      {"zero-bubble", proto::Pipeline::ZERO_BUBBLE}};
  return {
      "MICRO-BATCHES AND PIPELINES",
      {IntegerFlag(
           {"--microbatches", "N",
            "Runs the batch in this many pieces, with the whole batch's result. Default: 1"},
           microbatches_, 1, kMost),
       RepeatedFlag({"--microbatch-dim", "GLOB=N|none",
                     "The dimension that micro-batches split, in the inputs whose names match. "
                     "Repeatable; the last match wins. Default: the first"},
                    dimensions_),
       SwitchFlag({"--microbatch-statistics", "",
                   "Batch norm takes each micro-batch's own statistics, which changes the result"},
                  own_statistics_),
       TextFlag({"--pipeline", "AXIS", "Cuts the model into balanced stages along this axis"},
                axis_),
       ChoiceFlag(
           "--schedule", schedules,
           "The order of the stages' work. Default: 1f1b, or interleaved with virtual stages",
           schedule_),
       IntegerFlag({"--virtual-stages", "N", "Stages per rank. Default: 2 if interleaved, else 1"},
                   virtual_stages_, 1, kMost),
       RepeatedFlag({"--stage", "GLOB=N",
                     "Puts the modules whose paths match in a stage, counted from 0, virtual ones "
                     "too. Repeatable; the last match wins"},
                    stages_)}};
}

absl::Status PipelineFlags::Apply(proto::Job& job) const {
  if (microbatches_) job.mutable_microbatches()->set_count(static_cast<int32_t>(*microbatches_));
  if (own_statistics_) job.mutable_microbatches()->set_own_statistics(true);
  if (!axis_.empty()) job.mutable_pipeline()->set_axis(axis_);
  if (schedule_) {
    job.mutable_pipeline()->set_schedule(*schedule_);
    job.mutable_pipeline()->clear_table();
  }
  if (virtual_stages_) {
    job.mutable_pipeline()->set_virtual_stages(static_cast<int32_t>(*virtual_stages_));
  }
  ABSL_RETURN_IF_ERROR(ApplyDimensions(job));
  return ApplyStages(job);
}

absl::Status PipelineFlags::ApplyDimensions(proto::Job& job) const {
  for (const std::string& text : dimensions_) {
    const std::optional<PatternValue> parts = SplitPatternValue(text);
    const bool whole = parts && absl::EqualsIgnoreCase(parts->value, "none");
    int32_t dimension = 0;
    if (!parts || (!whole && (!absl::SimpleAtoi(parts->value, &dimension) || dimension < 0))) {
      return Invalid("--microbatch-dim: ", Quoted(text),
                     " is not GLOB=N, with N from 0 up, or GLOB=none; write it as in "
                     "--microbatch-dim 'tokens=1'");
    }
    proto::Microbatches::Split* split = job.mutable_microbatches()->add_inputs();
    split->set_pattern(parts->pattern);
    if (!whole) split->set_dimension(dimension);
  }
  return absl::OkStatus();
}

absl::Status PipelineFlags::ApplyStages(proto::Job& job) const {
  for (const std::string& text : stages_) {
    const std::optional<PatternValue> parts = SplitPatternValue(text);
    int32_t stage = 0;
    if (!parts || !absl::SimpleAtoi(parts->value, &stage) || stage < 0) {
      return Invalid("--stage: ", Quoted(text),
                     " is not GLOB=N, with N from 0 up; write it as in --stage '*.h.3=1'");
    }
    proto::ModuleSettings* module = job.add_modules();
    module->set_pattern(parts->pattern);
    module->set_stage(stage);
  }
  return absl::OkStatus();
}

}  // namespace apcc::cli
