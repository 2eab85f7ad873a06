// What `apcc export --to onnx` keeps in a model's metadata, beside ONNX's own annotations.
#ifndef APCC_COMPILER_IMPORT_LAYOUT_METADATA_H_
#define APCC_COMPILER_IMPORT_LAYOUT_METADATA_H_

#include <string_view>

#include "proto/job.pb.h"

namespace apcc {

// Its value is a Job in text.
inline constexpr std::string_view kLayoutKey = "apcc.layout";

// The part of a job that shapes its layouts and has no form in ONNX. Nothing else is read from the
// metadata, so that a model cannot name a file or change what is computed.
inline proto::Job LayoutSettings(const proto::Job& job) {
  proto::Job kept;
  *kept.mutable_dims() = job.dims();
  *kept.mutable_meshes() = job.meshes();
  kept.set_sequence_parallel(job.sequence_parallel());
  if (job.has_pipeline()) *kept.mutable_pipeline() = job.pipeline();
  if (job.has_zero()) *kept.mutable_zero() = job.zero();
  if (job.has_microbatches()) {
    *kept.mutable_microbatches() = job.microbatches();
    kept.mutable_microbatches()->clear_own_statistics();
  }
  for (const proto::ModuleSettings& module : job.modules()) {
    if (!module.has_zero_stage()) continue;
    proto::ModuleSettings& added = *kept.add_modules();
    added.set_pattern(module.pattern());
    added.set_zero_stage(module.zero_stage());
  }
  return kept;
}

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_LAYOUT_METADATA_H_
