#include "compiler/import/torch_metadata.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace apcc {
namespace {

constexpr std::string_view kSignatureKey = "pkg.torch.export.ExportedProgram.graph_signature";

// What follows the first `marker`. Empty if there is none.
std::string_view After(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + marker.size());
}

std::string_view Before(std::string_view text, char marker) {
  return text.substr(0, text.find(marker));
}

// The strings in Python text such as "['a', 'b']".
std::vector<std::string_view> QuotedStrings(std::string_view text) {
  const std::vector<std::string_view> pieces = absl::StrSplit(text, '\'');
  std::vector<std::string_view> strings;
  for (size_t i = 1; i + 1 < pieces.size(); i += 2) strings.push_back(pieces[i]);
  return strings;
}

// Takes a Python tuple or dictionary off the front of `text`, which begins after the opening
// bracket. False if the bracket is not closed.
bool ConsumeItems(std::string_view& text, std::vector<std::string_view>& items) {
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    if (absl::StrContains("([{", text[i])) ++depth;
    if (absl::StrContains(")]}", text[i])) --depth;
    if (depth < 0 || (depth == 0 && text[i] == ',')) {
      const std::string_view item = absl::StripAsciiWhitespace(text.substr(start, i - start));
      if (!item.empty()) items.push_back(item);
      start = i + 1;
    }
    if (depth < 0) {
      text.remove_prefix(start);
      return true;
    }
  }
  return false;
}

// The TorchScript exporter names a node "/transformer/h.0/attn/Gemm".
std::string ModulePathFromName(std::string_view name) {
  if (!absl::ConsumePrefix(&name, "/")) return "";
  std::vector<std::string_view> scopes = absl::StrSplit(name, '/');
  scopes.pop_back();
  std::vector<std::string_view> path;
  for (std::string_view scope : scopes) {
    // The members of a Sequential repeat its name: "/layers/layers.0".
    if (!path.empty() && scope.starts_with(absl::StrCat(path.back(), "."))) path.pop_back();
    path.push_back(scope);
  }
  return absl::StrJoin(path, ".");
}

}  // namespace

Exporter ExporterOf(const onnx::ModelProto& file) {
  if (!Metadata(file, kExportVersionKey).empty()) return Exporter::kApcc;
  if (!Metadata(file.graph(), kSignatureKey).empty()) return Exporter::kDynamo;
  return file.producer_name() == "pytorch" ? Exporter::kTorchScript : Exporter::kOther;
}

std::vector<SignatureEntry> Signature(const onnx::GraphProto& graph) {
  std::vector<SignatureEntry> entries;
  for (std::string_view line : absl::StrSplit(Metadata(graph, kSignatureKey), '\n')) {
    const std::string_view kind = Before(After(line, ": "), ' ');
    if (kind.empty()) continue;
    entries.push_back({Before(line, ':'), kind, Before(After(line, "target='"), '\'')});
  }
  return entries;
}

std::string_view InputKind(const onnx::ValueInfoProto& value) {
  return Metadata(value, "pkg.torch.export.graph_signature.InputSpec.kind");
}

std::vector<std::string_view> FoldedFrom(const onnx::ValueInfoProto& value) {
  return QuotedStrings(Metadata(value, "pkg.onnxscript.optimizer.folded_from"));
}

std::string ModulePath(const onnx::NodeProto& node) {
  const auto scopes = QuotedStrings(Metadata(node, "pkg.torch.onnx.name_scopes"));
  if (scopes.size() < 2) return ModulePathFromName(node.name());
  // The last scope is the call itself. A module's second call is "name@1".
  return std::string(Before(scopes[scopes.size() - 2], '@'));
}

std::string_view ModuleClass(const onnx::NodeProto& node) {
  const auto classes = QuotedStrings(Metadata(node, "pkg.torch.onnx.class_hierarchy"));
  if (classes.size() < 2) return {};
  const std::string_view qualified = classes[classes.size() - 2];
  return qualified.substr(qualified.rfind('.') + 1);
}

int ModuleCall(const onnx::NodeProto& node) {
  const auto scopes = QuotedStrings(Metadata(node, "pkg.torch.onnx.name_scopes"));
  int call = 0;
  return scopes.size() >= 2 && absl::SimpleAtoi(After(scopes[scopes.size() - 2], "@"), &call) ? call
                                                                                              : 0;
}

std::string_view FxCall::Argument(size_t position, std::string_view keyword) const {
  if (position < positional.size()) return positional[position];
  for (std::string_view item : keywords) {
    if (Before(item, ':') == keyword) return absl::StripAsciiWhitespace(After(item, ":"));
  }
  return {};
}

std::optional<FxCall> SourceCall(const onnx::NodeProto& node) {
  const std::string_view record = Metadata(node, "pkg.torch.onnx.fx_node");
  const std::string_view text = After(record, "call_function[target=");
  if (text.empty()) return std::nullopt;
  const std::string_view target = absl::StripPrefix(Before(text, ']'), "torch.ops.");
  // An overload, such as ".default", may follow the namespace and the name.
  FxCall call{.text = record,
              .name = Before(absl::StripPrefix(record, "%"), ' '),
              .function = target.substr(0, target.find('.', target.find('.') + 1))};
  std::string_view arguments = After(text, "](args = (");
  call.is_whole = ConsumeItems(arguments, call.positional) &&
                  (!absl::ConsumePrefix(&arguments, ", kwargs = {") ||
                   ConsumeItems(arguments, call.keywords)) &&
                  arguments == ")";
  for (std::string_view rest = After(text, "%"); !rest.empty(); rest = After(rest, "%")) {
    call.operands.push_back(rest.substr(0, rest.find_first_of(",)]} ")));
  }
  return call;
}

}  // namespace apcc
