// The traffic by group, the most exposed collectives, and the sizes of messages.
#include <vector>

#include "compiler/estimate/communication.h"
#include "compiler/report/sections.h"
#include "ir/plan/names.h"

namespace apcc::report {
namespace {

constexpr size_t kMostCollectives = 60;

Json CollectiveData(const CollectiveCost& cost) {
  return {{"kind", plan::CollectiveName(cost.kind)},
          {"axes", cost.axes},
          {"part", StepPartName(cost.part)},
          {"name", cost.values.empty() ? "" : cost.values.front().name},
          {"module", cost.values.empty() ? "" : cost.values.front().module},
          {"values", cost.values.size()},
          {"bytes", cost.bytes},
          {"count", cost.count},
          {"seconds", Rounded(cost.seconds)},
          {"exposed_seconds", Rounded(cost.exposed_seconds)}};
}

}  // namespace

Json CommunicationData(const plan::Plan& plan, const StepTrace& step, const Estimate& estimate) {
  const Communication communication = ExplainCommunication(plan, step);
  const std::vector<CollectiveFamily> families = FoldCollectives(communication.collectives);
  Json traffic = Json::array();
  for (const Traffic& each : estimate.collectives) {
    traffic.push_back({{"kind", plan::CollectiveName(each.kind)},
                       {"axes", each.axes},
                       {"count", each.count},
                       {"bytes_received", each.bytes_received}});
  }
  Json collectives = Json::array();
  for (const CollectiveFamily& family : absl::MakeSpan(families).subspan(0, kMostCollectives)) {
    collectives.push_back(CollectiveData(family.sum));
  }
  Json histogram = Json::array();
  for (const MessageBin& bin : communication.histogram) {
    histogram.push_back({{"least_bytes", bin.least_bytes},
                         {"most_bytes", bin.most_bytes},
                         {"count", bin.count},
                         {"exposed_seconds", Rounded(bin.exposed_seconds)}});
  }
  return {{"traffic", traffic},
          {"families", families.size()},
          {"collectives", collectives},
          {"histogram", histogram}};
}

}  // namespace apcc::report
