// The traffic by group, the most exposed collectives, and the sizes of messages.
#include <vector>

#include "compiler/estimate/communication.h"
#include "compiler/report/sections.h"
#include "ir/plan/names.h"

namespace apcc::report {
namespace {

constexpr size_t kMostCollectives = 60;

void WriteCollective(const CollectiveCost& cost, JsonWriter& json) {
  json.Field("kind", plan::CollectiveName(cost.kind));
  json.Key("axes").Values(cost.axes);
  json.Field("part", StepPartName(cost.part));
  json.Field("name", cost.values.empty() ? "" : cost.values.front().name);
  json.Field("module", cost.values.empty() ? "" : cost.values.front().module);
  json.Field("values", cost.values.size());
  json.Field("bytes", cost.bytes);
  json.Field("count", cost.count);
  json.Field("seconds", Rounded(cost.seconds));
  json.Field("exposed_seconds", Rounded(cost.exposed_seconds));
}

}  // namespace

void WriteCommunication(const plan::Plan& plan, const StepTrace& step, const Estimate& estimate,
                        JsonWriter& json) {
  const Communication communication = ExplainCommunication(plan, step);
  const std::vector<CollectiveFamily> families = FoldCollectives(communication.collectives);
  json.Object([&] {
    json.Key("traffic").Objects(estimate.collectives, [&](const Traffic& traffic) {
      json.Field("kind", plan::CollectiveName(traffic.kind));
      json.Key("axes").Values(traffic.axes);
      json.Field("count", traffic.count);
      json.Field("bytes_received", traffic.bytes_received);
    });
    json.Field("families", families.size());
    json.Key("collectives")
        .Objects(absl::MakeSpan(families).subspan(0, kMostCollectives),
                 [&](const CollectiveFamily& family) { WriteCollective(family.sum, json); });
    json.Key("histogram").Objects(communication.histogram, [&](const MessageBin& bin) {
      json.Field("least_bytes", bin.least_bytes);
      json.Field("most_bytes", bin.most_bytes);
      json.Field("count", bin.count);
      json.Field("exposed_seconds", Rounded(bin.exposed_seconds));
    });
  });
}

}  // namespace apcc::report
