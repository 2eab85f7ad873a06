// Decodes and checks the tables that a plan's stages refer to.
#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status_macros.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/literal.h"
#include "ir/layout/mesh_limits.h"
#include "ir/plan/plan_tables.h"
#include "ir/plan/stacking.h"
#include "support/errors.h"

namespace apcc::plan {
namespace {

// They are held in memory one by one.
constexpr int64_t kMaxRunsPerDimension = int64_t{1} << 24;

absl::Status ReadMeshes(PlanTables& tables) {
  if (tables.message.meshes().empty()) return Invalid("it has no mesh");
  ABSL_RETURN_IF_ERROR(CheckMeshLimits(tables.message.meshes()));
  for (const proto::Mesh& message : tables.message.meshes()) {
    ABSL_ASSIGN_OR_RETURN(Mesh mesh, MeshFromProto(message));
    tables.meshes.push_back(std::move(mesh));
  }
  return absl::OkStatus();
}

absl::Status AssignStages(PlanTables& tables) {
  std::vector<std::vector<int>> meshes_of_rank;
  for (int m = 0; m < std::ssize(tables.meshes); ++m) {
    for (int64_t rank : tables.meshes[m].ranks()) {
      if (rank >= std::ssize(meshes_of_rank)) meshes_of_rank.resize(rank + 1);
      meshes_of_rank[rank].push_back(m);
    }
  }
  std::map<std::vector<int>, int> stage_of_meshes;
  for (int s = 0; s < tables.message.stages_size(); ++s) {
    const auto& listed = tables.message.stages(s).meshes();
    std::vector<int> meshes(listed.begin(), listed.end());
    std::ranges::sort(meshes);
    stage_of_meshes.emplace(std::move(meshes), s);
  }
  std::vector<bool> has_ranks(tables.message.stages_size());
  for (size_t rank = 0; rank < meshes_of_rank.size(); ++rank) {
    if (meshes_of_rank[rank].empty()) return Invalid("rank ", rank, " is in no mesh");
    const auto found = stage_of_meshes.find(meshes_of_rank[rank]);
    if (found == stage_of_meshes.end()) return Invalid("rank ", rank, " is in no stage");
    tables.stage_of_rank.push_back(found->second);
    has_ranks[found->second] = true;
  }
  for (size_t s = 0; s < has_ranks.size(); ++s) {
    if (!has_ranks[s]) return Invalid("stage ", s, " has no ranks");
  }
  return absl::OkStatus();
}

absl::Status ReadSharding(const proto::Sharding& message, PlanTables& tables) {
  if (message.dimensions_size() > kMaxDimensions) {
    return Invalid("it has too many dimensions; the limit is ", kMaxDimensions);
  }
  ABSL_ASSIGN_OR_RETURN(Sharding sharding, ShardingFromProto(message, tables.meshes));
  if (ElementCount(sharding.shape()) > kMaxElements) {
    return Invalid("its tensor is too large; the limit is ", kMaxElements, " elements");
  }
  for (const DimLayout& dim : sharding.dims) {
    int64_t outer_items = 1;
    for (const Factor& factor : dim.factors()) {
      if (!factor.axes.empty() && outer_items > kMaxRunsPerDimension) {
        return Invalid("it cuts a dimension into more than ", kMaxRunsPerDimension, " pieces");
      }
      outer_items *= factor.LargestChunk();
    }
  }
  tables.shardings.push_back(std::move(sharding));
  return absl::OkStatus();
}

absl::Status ReadExtent(const proto::Extent& message, PlanTables& tables) {
  ABSL_RETURN_IF_ERROR(CheckIndex(message.mesh(), std::ssize(tables.meshes), "mesh"));
  ABSL_ASSIGN_OR_RETURN(Factor factor,
                        FactorFromProto(message.factor(), tables.meshes[message.mesh()]));
  if (factor.size > kMaxElements) return Invalid("it is too large");
  tables.extents.push_back({message.mesh(), std::move(factor)});
  return absl::OkStatus();
}

absl::StatusOr<Expression::Node> ReadNode(const proto::Expression::Node& message, int index) {
  using Kind = Expression::Node::Kind;
  using Message = proto::Expression::Node;
  Expression::Node node{.type = message.type()};
  if (ByteWidth(node.type) == 0) return Invalid("node ", index, " has no element type");
  for (int argument : message.arguments()) {
    if (argument < 0 || argument >= index) {
      return Invalid("node ", index, " uses node ", argument, ", which is not an earlier one");
    }
    node.arguments.push_back(argument);
  }
  bool known = false;
  switch (message.kind_case()) {
    case Message::kInput:
      node.kind = Kind::kInput;
      node.input = message.input();
      known = node.input >= 0;
      break;
    case Message::kFloatConstant:
    case Message::kIntConstant:
      node.kind = Kind::kConstant;
      node.float_constant = message.float_constant();
      node.int_constant = message.int_constant();
      known = message.has_float_constant() == IsFloat(node.type);
      break;
    case Message::kFunction:
      node.kind = Kind::kFunction;
      node.function = message.function();
      known = node.function != proto::SCALAR_FUNCTION_UNSPECIFIED &&
              proto::ScalarFunction_IsValid(node.function);
      break;
    case Message::kRowReduction:
      node.kind = Kind::kRowReduction;
      node.reduction = message.row_reduction();
      known = node.reduction == proto::SUM || node.reduction == proto::MAX;
      break;
    case Message::KIND_NOT_SET:
      break;
  }
  if (!known) {
    return Invalid("node ", index, " is no input, function, reduction or constant of its type");
  }
  return node;
}

absl::Status ReadExpression(const proto::Expression& message, PlanTables& tables) {
  auto expression = std::make_shared<Expression>();
  for (int i = 0; i < message.nodes_size(); ++i) {
    ABSL_ASSIGN_OR_RETURN(expression->nodes.emplace_back(), ReadNode(message.nodes(i), i));
  }
  for (const proto::Expression::Store& store : message.stores()) {
    ABSL_RETURN_IF_ERROR(CheckIndex(store.node(), message.nodes_size(), "node"));
    if (!proto::Reduction_IsValid(store.accumulate())) {
      return Invalid("a store has an unknown reduction");
    }
    expression->stores.push_back({.node = store.node(), .per_row = store.per_row()});
    if (store.accumulate() != proto::REDUCTION_UNSPECIFIED) {
      expression->stores.back().accumulate = store.accumulate();
    }
  }
  tables.expressions.push_back(std::move(expression));
  return absl::OkStatus();
}

absl::Status CheckTensor(const proto::Tensor& tensor, const PlanTables& tables) {
  if (tensor.role() == proto::Tensor::ROLE_UNSPECIFIED ||
      !proto::Tensor::Role_IsValid(tensor.role())) {
    return Invalid("it has no role");
  }
  if (ByteWidth(tensor.type()) == 0) return Invalid("it has no element type");
  ABSL_RETURN_IF_ERROR(CheckIndex(tensor.sharding(), std::ssize(tables.shardings), "sharding"));
  const Sharding& sharding = tables.shardings[tensor.sharding()];
  if (tensor.statistic() && (tensor.role() != proto::Tensor::OUTPUT || !IsFloat(tensor.type()) ||
                             !sharding.dims.empty() || sharding.reduction != proto::SUM)) {
    return Invalid("a statistic must be an output that is one float, or a sum of such");
  }
  if (!sharding.partial.empty() && !tensor.statistic()) return Invalid("it is partial");
  ABSL_RETURN_IF_ERROR(Stacking::Check(tensor, sharding.shape()));
  for (const auto* copies : {&tensor.working_copies(), &tensor.gradients()}) {
    for (const proto::Tensor::Copy& copy : *copies) {
      ABSL_RETURN_IF_ERROR(CheckIndex(copy.sharding(), std::ssize(tables.shardings), "sharding"));
    }
  }

  const proto::TensorSource& source = tensor.source();
  if (source.has_values()) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, LiteralBytes(source.values()));
    const bool converts = source.model_type() != proto::ELEMENT_TYPE_UNSPECIFIED;
    const ElementType type = converts ? source.model_type() : tensor.type();
    const int64_t count = std::ssize(bytes) / std::max<int64_t>(ByteWidth(type), 1);
    if (source.values().type() != type || (count != 1 && count != ElementCount(sharding.shape()))) {
      return Invalid("its values are not ", TypeName(tensor.type(), sharding.shape()));
    }
  }
  if (source.has_seed() && tensor.type() != proto::I64) return Invalid("a seed must be an i64");
  if (source.file().offset() < 0 || source.file().offset() > kMaxElements) {
    return Invalid("its values are at an impossible place in their file");
  }
  return absl::OkStatus();
}

// Stages may each have their own copy of an input, of which the outside sees one.
absl::Status CheckInputCopies(const PlanTables& tables) {
  std::map<std::string_view, std::string> types;
  for (const proto::Tensor& tensor : tables.message.tensors()) {
    if (tensor.role() != proto::Tensor::INPUT) continue;
    const Stacking stacking(tensor, tables.shardings[tensor.sharding()].shape());
    const std::string type = TypeName(tensor.type(), stacking.joined_shape());
    const std::string& first = types.try_emplace(tensor.name(), type).first->second;
    if (first != type) return Invalid("input '", tensor.name(), "' is ", first, " and ", type);
  }
  return absl::OkStatus();
}

absl::Status CheckLoss(const PlanTables& tables) {
  const proto::Plan& message = tables.message;
  if (!message.has_loss()) return absl::OkStatus();
  ABSL_RETURN_IF_ERROR(CheckIndex(message.loss(), message.tensors_size(), "tensor"));
  const proto::Tensor& loss = message.tensors(message.loss());
  if (loss.role() != proto::Tensor::OUTPUT ||
      ElementCount(tables.shardings[loss.sharding()].shape()) != 1) {
    return Invalid("its loss '", loss.name(), "' is not an output of one element");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadTables(PlanTables& tables) {
  const proto::Plan& message = tables.message;
  if (!std::isfinite(message.model_flops()) || message.model_flops() < 0) {
    return Invalid("the model has ", message.model_flops(), " FLOPs");
  }
  ABSL_RETURN_IF_ERROR(ReadMeshes(tables));
  ABSL_RETURN_IF_ERROR(AssignStages(tables));
  for (int i = 0; i < message.shardings_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Within(ReadSharding(message.shardings(i), tables), "sharding ", i));
  }
  for (int i = 0; i < message.extents_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Within(ReadExtent(message.extents(i), tables), "extent ", i));
  }
  for (int i = 0; i < message.expressions_size(); ++i) {
    ABSL_RETURN_IF_ERROR(Within(ReadExpression(message.expressions(i), tables), "expression ", i));
  }
  for (const proto::Tensor& tensor : message.tensors()) {
    const absl::Status status = CheckTensor(tensor, tables);
    if (!status.ok()) return Invalid("tensor '", tensor.name(), "': ", status.message());
  }
  ABSL_RETURN_IF_ERROR(CheckInputCopies(tables));
  ABSL_RETURN_IF_ERROR(CheckValues(tables));
  return CheckLoss(tables);
}

}  // namespace apcc::plan
