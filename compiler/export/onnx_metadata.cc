#include "compiler/export/onnx_metadata.h"

#include <string_view>

#include "absl/strings/str_cat.h"
#include "compiler/export/placed_tensors.h"
#include "compiler/import/layout_metadata.h"
#include "support/proto_file/compact_text.h"

namespace apcc::exporting {

void WriteLayoutMetadata(const plan::Plan& plan, onnx::ModelProto& model, Omissions& omissions) {
  proto::Job kept = LayoutSettings(plan.message().job());
  if (kept.meshes().empty()) kept.add_meshes();
  // Stated, so that another schedule keeps the number of stages.
  if (HasPipelineAxis(plan)) {
    kept.mutable_pipeline()->set_virtual_stages(plan.message().meshes_size() /
                                                plan.message().stages_size());
  }
  google::protobuf::erase_if(*model.mutable_metadata_props(),
                             [](const auto& entry) { return entry.key() == kLayoutKey; });
  onnx::StringStringEntryProto& entry = *model.add_metadata_props();
  entry.set_key(kLayoutKey);
  entry.set_value(CompactText(kept));

  auto omit = [&](std::string_view setting) {
    omissions.Add(absl::StrCat("ONNX cannot express ", setting, "; only apcc reads that, from the ",
                               "metadata ", kLayoutKey));
  };
  if (kept.zero().stage() > 0 || !kept.modules().empty()) omit("ZeRO");
  if (!kept.sequence_parallel().empty()) omit("sequence parallelism");
  if (const int count = MicrobatchCount(plan); count > 1) {
    omit(absl::StrCat("the ", count, " micro-batches",
                      plan.meshes().size() > 1 ? " and their schedule" : ""));
  }
}

}  // namespace apcc::exporting
