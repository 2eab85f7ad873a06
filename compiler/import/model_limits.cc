#include "compiler/import/model_limits.h"

#include <algorithm>
#include <optional>
#include <string>

#include "onnx/onnx_pb.h"
#include "proto/program.pb.h"
#include "support/errors.h"
#include "support/proto_file/survey.h"
#include "support/proto_file/text_encoding.h"

namespace apcc {

absl::Status CheckNodeCount(int64_t nodes) {
  if (nodes <= kMaxNodes) return absl::OkStatus();
  return Invalid("the model has ", nodes, " nodes, above the limit of ", kMaxNodes);
}

int64_t CountNodes(std::string_view bytes) {
  if (const std::optional<std::string> text = DecodeText(bytes)) return CountInText(*text, "nodes");
  int64_t in_graphs = 0;
  ForEachPayload(bytes, [&](int number, std::string_view graph) {
    if (number != onnx::ModelProto::kGraphFieldNumber) return;
    in_graphs += CountInBinary(graph, onnx::GraphProto::kNodeFieldNumber);
  });
  // Read as the other format, neither seems to have more nodes than it does.
  return std::max(in_graphs, CountInBinary(bytes, proto::Program::kNodesFieldNumber));
}

}  // namespace apcc
