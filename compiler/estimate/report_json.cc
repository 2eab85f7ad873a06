#include <algorithm>

#include "compiler/estimate/report.h"
#include "compiler/estimate/report_json.h"
#include "ir/plan/names.h"

namespace apcc {
namespace {

Json StageJson(const StageMemory& stage) {
  Json bytes = Json::object();
  for (const MemoryKind kind : kMemoryKinds) bytes[MemoryKindName(kind)] = stage.at_peak[kind];
  bytes["padding_and_gaps"] = stage.UnusedBytes();
  return {{"stage", stage.stage},
          {"peak_memory_bytes", stage.arena_bytes},
          {"device_memory_bytes", stage.device_bytes},
          {"bytes", bytes},
          {"peak_at",
           {{"section", stage.peak_section},
            {"name", stage.peak_name},
            {"module", stage.peak_module}}}};
}

Json MemoryJson(const MemoryEstimate& memory) {
  Json json = StageJson(memory.Fullest());
  Json& live = json["live"] = Json::array();
  for (const LiveValues& values : memory.Fullest().live) {
    live.push_back({{"name", values.name},
                    {"module", values.module},
                    {"kind", MemoryKindName(values.kind)},
                    {"count", values.count},
                    {"bytes", values.bytes}});
  }
  for (const StageMemory& stage : memory.stages) json["stages"].push_back(StageJson(stage));
  json["excess_bytes"] = std::max<int64_t>(memory.Tightest().ExcessBytes(), 0);
  Json& advice = json["advice"] = Json::array();
  for (const MemoryAdvice& entry : memory.advice) {
    advice.push_back({{"flags", entry.flags},
                      {"saved_bytes", entry.saved_bytes},
                      {"peak_memory_bytes", entry.peak_bytes},
                      {"fits", entry.fits}});
  }
  return json;
}

Json CollectiveJson(const CollectiveCost& cost) {
  Json values = Json::array();
  for (const CollectiveCost::Value& value : cost.values) {
    values.push_back({{"name", value.name}, {"module", value.module}, {"bytes", value.bytes}});
  }
  return {{"name", cost.values.front().name},
          {"module", cost.values.front().module},
          {"kind", plan::CollectiveName(cost.kind)},
          {"pass", StepPartName(cost.part)},
          {"stage", cost.stage},
          {"rank", cost.rank},
          {"axes", cost.axes},
          {"group_size", cost.ranks},
          {"bytes", cost.bytes},
          {"count", cost.count},
          {"bytes_received", cost.bytes_received},
          {"seconds", cost.seconds},
          {"exposed_seconds", cost.exposed_seconds},
          {"values", values}};
}

Json CommunicationJson(const Communication& communication) {
  Json collectives = Json::array();
  for (const CollectiveCost& cost : communication.collectives) {
    collectives.push_back(CollectiveJson(cost));
  }
  Json histogram = Json::array();
  for (const MessageBin& bin : communication.histogram) {
    Json kinds = Json::object();
    for (const auto& [kind, count] : bin.count_by_kind) kinds[plan::CollectiveName(kind)] = count;
    histogram.push_back({{"min_bytes", bin.least_bytes},
                         {"max_bytes", bin.most_bytes},
                         {"count", bin.count},
                         {"count_by_kind", kinds},
                         {"bytes", bin.bytes},
                         {"exposed_seconds", bin.exposed_seconds}});
  }
  return {{"collectives", collectives}, {"histogram", histogram}};
}

}  // namespace

Json EstimateObject(const Estimate& estimate, const MemoryEstimate* memory,
                    const Communication* communication) {
  Json mesh = Json::object();
  for (const Mesh::Axis& axis : estimate.mesh) mesh[axis.name] = axis.size;
  Json collectives = Json::array();
  for (const Traffic& traffic : estimate.collectives) {
    collectives.push_back({{"kind", plan::CollectiveName(traffic.kind)},
                           {"axes", traffic.axes},
                           {"count", traffic.count},
                           {"bytes_received", traffic.bytes_received}});
  }
  Json reshards = Json::array();
  for (const ReshardCost& reshard : estimate.reshards) {
    reshards.push_back({{"name", reshard.name},
                        {"module", reshard.module},
                        {"kind", plan::CollectiveName(reshard.kind)},
                        {"axes", reshard.axes},
                        {"count", reshard.count},
                        {"bytes_received", reshard.bytes_received},
                        {"seconds", reshard.seconds}});
  }
  Json json = {{"step_seconds", estimate.step_seconds},
               {"peak_memory_bytes", estimate.peak_memory_bytes},
               {"mesh", mesh},
               {"fits", estimate.fits},
               {"model_state_bytes", estimate.model_state_bytes},
               {"mfu", estimate.mfu},
               {"bubble_fraction", estimate.bubble_fraction},
               {"collectives", collectives},
               {"cluster", estimate.cluster_name},
               {"device_memory_bytes", estimate.device_memory_bytes},
               {"compute_seconds", estimate.compute_seconds},
               {"exposed_communication_seconds", estimate.exposed_communication_seconds},
               {"reshards", reshards}};
  if (memory != nullptr) json["memory"] = MemoryJson(*memory);
  if (communication != nullptr) json["communication"] = CommunicationJson(*communication);
  return json;
}

std::string EstimateJson(const Estimate& estimate, const MemoryEstimate* memory,
                         const Communication* communication) {
  return JsonLine(EstimateObject(estimate, memory, communication));
}

}  // namespace apcc
