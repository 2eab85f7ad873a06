#include "compiler/import/torch_metadata.h"

#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace apcc {
namespace {

template <typename Message>
std::string_view Metadata(const Message& message, std::string_view key) {
  for (const onnx::StringStringEntryProto& entry : message.metadata_props()) {
    if (entry.key() == key) return entry.value();
  }
  return {};
}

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

// The items of a Python tuple or dictionary, given the text after its opening bracket.
std::vector<std::string_view> Items(std::string_view text) {
  std::vector<std::string_view> items;
  int depth = 0;
  size_t start = 0;
  for (size_t i = 0; i < text.size() && depth >= 0; ++i) {
    if (absl::StrContains("([{", text[i])) ++depth;
    if (absl::StrContains(")]}", text[i])) --depth;
    if (depth < 0 || (depth == 0 && text[i] == ',')) {
      const std::string_view item = absl::StripAsciiWhitespace(text.substr(start, i - start));
      if (!item.empty()) items.push_back(item);
      start = i + 1;
    }
  }
  return items;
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

std::vector<SignatureEntry> Signature(const onnx::GraphProto& graph) {
  std::vector<SignatureEntry> entries;
  for (std::string_view line :
       absl::StrSplit(Metadata(graph, "pkg.torch.export.ExportedProgram.graph_signature"), '\n')) {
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

std::string_view FxCall::Argument(size_t position, std::string_view keyword) const {
  if (position < positional.size()) return positional[position];
  for (std::string_view item : keywords) {
    if (Before(item, ':') == keyword) return After(item, ": ");
  }
  return {};
}

std::optional<FxCall> SourceCall(const onnx::NodeProto& node) {
  const std::string_view text =
      After(Metadata(node, "pkg.torch.onnx.fx_node"), "call_function[target=");
  if (text.empty()) return std::nullopt;
  const std::string_view overload = absl::StripPrefix(Before(text, ']'), "torch.ops.");
  FxCall call{.function = overload.substr(0, overload.rfind('.')),
              .positional = Items(After(text, "(args = (")),
              .keywords = Items(After(text, "kwargs = {"))};
  for (std::string_view rest = After(text, "%"); !rest.empty(); rest = After(rest, "%")) {
    call.operands.push_back(rest.substr(0, rest.find_first_of(",)]} ")));
  }
  return call;
}

}  // namespace apcc
