#include "compiler/import/onnx_functions.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "compiler/import/model_limits.h"
#include "compiler/import/onnx_names.h"
#include "compiler/import/onnx_opset.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using onnx::AttributeProto;
using onnx::FunctionProto;
using onnx::NodeProto;
using Nodes = google::protobuf::RepeatedPtrField<NodeProto>;

// A few nested functions can stand for more nodes, and larger ones, than memory holds.
constexpr int64_t kMaxBytes = int64_t{1} << 30;
constexpr size_t kMaxDepth = 64;

absl::Status Refuse(const FunctionProto& function, std::string_view why) {
  return Invalid("function ", Quoted(function.name()), ": ", why);
}

absl::Status RefuseBytes(const FunctionProto& function) {
  return Refuse(function, absl::StrCat("inlining it passes the limit of ", kMaxBytes, " bytes"));
}

int64_t BytesOf(const google::protobuf::Message& message) {
  return static_cast<int64_t>(message.SpaceUsedLong());
}

// Gives `node`, a copy from the function's body, the attributes that it refers to, in at most
// `room` bytes.
absl::Status BindAttributes(const NodeProto& call, const FunctionProto& function, int64_t room,
                            NodeProto& node) {
  google::protobuf::RepeatedPtrField<AttributeProto> bound;
  for (AttributeProto& attribute : *node.mutable_attribute()) {
    if (attribute.ref_attr_name().empty()) {
      bound.Add(std::move(attribute));
      continue;
    }
    // With neither a value nor a default, the operator's own default holds.
    for (const auto* values : {&call.attribute(), &function.attribute_proto()}) {
      const auto found =
          std::ranges::find(*values, attribute.ref_attr_name(), &AttributeProto::name);
      if (found == values->end()) continue;
      room -= BytesOf(*found);
      if (room < 0) return RefuseBytes(function);
      AttributeProto& copy = *bound.Add();
      copy = *found;
      copy.set_name(attribute.name());
      break;
    }
  }
  *node.mutable_attribute() = std::move(bound);
  return absl::OkStatus();
}

class Inliner {
 public:
  explicit Inliner(const onnx::ModelProto& model) : opset_(StandardVersion(model.opset_import())) {
    for (const FunctionProto& function : model.functions()) {
      functions_[{function.domain(), function.name(), function.overload()}] = &function;
    }
    const onnx::GraphProto& graph = model.graph();
    for (const auto& input : graph.input()) taken_.insert(input.name());
    for (const auto& initializer : graph.initializer()) taken_.insert(initializer.name());
    for (const NodeProto& node : graph.node()) {
      taken_.insert(node.output().begin(), node.output().end());
    }
  }

  // Must pass before any node is added.
  absl::Status Check(const Nodes& nodes) {
    Extent total{.nodes = nodes.size()};
    for (const NodeProto& node : nodes) {
      const FunctionProto* function = Callee(node);
      if (function == nullptr) continue;
      ABSL_ASSIGN_OR_RETURN(const Extent extent, Measure(*function));
      total.nodes += extent.nodes - 1;
      total.bytes += extent.bytes;
      if (total.nodes > kMaxNodes) {
        return Refuse(*function,
                      absl::StrCat("inlining it passes the limit of ", kMaxNodes, " nodes"));
      }
      if (total.bytes > kMaxBytes) return RefuseBytes(*function);
    }
    return absl::OkStatus();
  }

  absl::Status Add(NodeProto node, Nodes& nodes) {
    const FunctionProto* function = Callee(node);
    if (function == nullptr) {
      nodes.Add(std::move(node));
      return absl::OkStatus();
    }
    return Expand(node, *function, nodes);
  }

 private:
  struct Extent {
    // Calls included. Both stop just over their limits.
    int64_t nodes = 1;
    int64_t bytes = 0;
    size_t depth = 1;
  };

  const FunctionProto* Callee(const NodeProto& node) const {
    const auto found = functions_.find(Key{node.domain(), node.op_type(), node.overload()});
    return found == functions_.end() ? nullptr : found->second;
  }

  // Also checks the function and all that it calls, once each.
  absl::StatusOr<Extent> Measure(const FunctionProto& function) {
    if (const auto found = extents_.find(&function); found != extents_.end()) return found->second;
    if (std::ranges::find(callers_, &function) != callers_.end()) {
      return Refuse(function, "it calls itself, which ONNX forbids");
    }
    absl::Status too_deep =
        Refuse(function, absl::StrCat("calls are nested deeper than the limit of ", kMaxDepth));
    if (callers_.size() == kMaxDepth) return too_deep;
    callers_.push_back(&function);
    const int opset = StandardVersion(function.opset_import());
    Extent extent;
    for (const NodeProto& node : function.node()) {
      Extent part{.nodes = 1, .depth = 0};
      if (const FunctionProto* callee = Callee(node)) {
        ABSL_ASSIGN_OR_RETURN(part, Measure(*callee));
      } else if (opset != 0 && IsStandardDomain(node.domain()) &&
                 !IsSameOperator(node.op_type(), opset, opset_)) {
        return Refuse(function, absl::StrCat(Quoted(node.op_type()), " differs between its opset, ",
                                             opset, ", and the model's, ", opset_,
                                             "; convert the model to one opset"));
      }
      extent.nodes = std::min(extent.nodes + part.nodes, kMaxNodes + 1);
      extent.bytes = std::min(extent.bytes + part.bytes + BytesOf(node), kMaxBytes + 1);
      extent.depth = std::max(extent.depth, part.depth + 1);
    }
    callers_.pop_back();
    if (extent.depth > kMaxDepth) return too_deep;
    return extents_[&function] = extent;
  }

  // Names, attributes and metadata come from the call, so Measure cannot count them.
  absl::Status Charge(const FunctionProto& function, int64_t bytes) {
    bytes_ += bytes;
    return bytes_ > kMaxBytes ? RefuseBytes(function) : absl::OkStatus();
  }

  std::string FreshName(const std::string& wanted) {
    std::string name = wanted;
    while (!taken_.insert(name).second) name = absl::StrCat(wanted, "_", ++clashes_);
    return name;
  }

  absl::Status Expand(const NodeProto& call, const FunctionProto& function, Nodes& nodes) {
    const std::string& prefix = !call.name().empty()    ? call.name()
                                : call.output().empty() ? call.op_type()
                                                        : call.output(0);
    if (call.input_size() > function.input_size() || call.output_size() > function.output_size()) {
      return Refuse(function, absl::StrCat("node ", Quoted(prefix),
                                           " calls it with too many inputs or outputs"));
    }
    // A slash would read as a level of the module path.
    const auto inner_name = [&](std::string_view name) {
      return absl::StrCat(prefix, ":", absl::StrReplaceAll(name, {{"/", "."}}));
    };

    // From the function's names to the graph's.
    absl::flat_hash_map<std::string_view, std::string> defined = {{"", ""}};
    for (int i = 0; i < function.input_size(); ++i) {
      defined[function.input(i)] = i < call.input_size() ? call.input(i) : "";
    }
    absl::flat_hash_map<std::string_view, std::string_view> results;
    for (int i = 0; i < call.output_size(); ++i) {
      if (!call.output(i).empty()) results.try_emplace(function.output(i), call.output(i));
    }
    const auto find = [&](std::string_view name) -> absl::StatusOr<std::string> {
      if (const auto found = defined.find(name); found != defined.end()) return found->second;
      return Refuse(function, absl::StrCat("nothing earlier in it defines ", Quoted(name)));
    };

    for (const NodeProto& original : function.node()) {
      NodeProto node = original;
      node.set_name(inner_name(NodeName(original)));
      if (!call.metadata_props().empty()) *node.mutable_metadata_props() = call.metadata_props();
      ABSL_RETURN_IF_ERROR(BindAttributes(call, function, kMaxBytes - bytes_, node));
      ABSL_RETURN_IF_ERROR(Charge(function, BytesOf(node)));
      for (std::string& input : *node.mutable_input()) {
        ABSL_ASSIGN_OR_RETURN(input, find(input));
        ABSL_RETURN_IF_ERROR(Charge(function, std::ssize(input)));
      }
      for (int i = 0; i < original.output_size(); ++i) {
        const std::string& output = original.output(i);
        if (output.empty()) continue;
        const auto result = results.find(output);
        node.set_output(i, result == results.end() ? FreshName(inner_name(output))
                                                   : std::string(result->second));
        defined[output] = node.output(i);
        ABSL_RETURN_IF_ERROR(Charge(function, std::ssize(node.output(i))));
      }
      ABSL_RETURN_IF_ERROR(Add(std::move(node), nodes));
    }

    // A function may return an input, or one value twice.
    for (int i = 0; i < call.output_size(); ++i) {
      if (call.output(i).empty()) continue;
      ABSL_ASSIGN_OR_RETURN(const std::string value, find(function.output(i)));
      if (value == call.output(i)) continue;
      NodeProto& copy = *nodes.Add();
      copy.set_name(inner_name(function.output(i)));
      copy.set_op_type("Identity");
      copy.add_input(value);
      copy.add_output(call.output(i));
      *copy.mutable_metadata_props() = call.metadata_props();
      ABSL_RETURN_IF_ERROR(Charge(function, BytesOf(copy)));
    }
    return absl::OkStatus();
  }

  // Domain, name and overload.
  using Key = std::tuple<std::string_view, std::string_view, std::string_view>;

  const int opset_;
  absl::flat_hash_map<Key, const FunctionProto*> functions_;
  absl::flat_hash_map<const FunctionProto*, Extent> extents_;
  std::vector<const FunctionProto*> callers_;
  absl::flat_hash_set<std::string> taken_;
  int64_t clashes_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

absl::Status InlineFunctions(onnx::ModelProto& model) {
  if (model.functions().empty()) return absl::OkStatus();
  // A graph that has only calls need not name ONNX's own operator set.
  for (const FunctionProto& function : model.functions()) {
    const int version = StandardVersion(function.opset_import());
    if (version != 0 && StandardVersion(model.opset_import()) == 0) {
      model.add_opset_import()->set_version(version);
    }
  }
  Inliner inliner(model);
  ABSL_RETURN_IF_ERROR(inliner.Check(model.graph().node()));
  Nodes nodes;
  for (NodeProto& node : *model.mutable_graph()->mutable_node()) {
    ABSL_RETURN_IF_ERROR(inliner.Add(std::move(node), nodes));
  }
  *model.mutable_graph()->mutable_node() = std::move(nodes);
  return absl::OkStatus();
}

}  // namespace apcc
