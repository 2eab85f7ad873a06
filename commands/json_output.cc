#include "commands/json_output.h"

#include <vector>

#include "commands/step_log.h"
#include "commands/why.h"
#include "compiler/check/check.h"
#include "support/json.h"

namespace apcc::cli {
namespace {

Json DifferenceJson(const Difference& difference) {
  Json json = {{"step", difference.step}};
  if (!difference.name.empty()) json["name"] = difference.name;
  if (const auto& element = difference.element) {
    json["index"] = std::vector<int64_t>(element->index.begin(), element->index.end());
    json["plan"] = element->plan;
    json["oracle"] = element->oracle;
  }
  json["rounding"] = difference.rounding;
  json["message"] = difference.message;
  return json;
}

Json ValueJson(const Why& why) {
  Json axes = Json::array();
  for (const Why::Axis& axis : why.axes) {
    Json chain = Json::array();
    for (const Why::Link& link : axis.chain) {
      chain.push_back({{"name", link.name},
                       {"layout", link.layout},
                       {"through", link.through.name},
                       {"module", link.through.module}});
    }
    axes.push_back({{"axis", axis.name},
                    {"annotation", axis.annotation},
                    {"chain", chain},
                    {"omitted", axis.omitted}});
  }
  return {{"name", why.name},          {"layout", why.layout},         {"node", why.node.name},
          {"module", why.node.module}, {"annotation", why.annotation}, {"axes", axes}};
}

}  // namespace

std::string StepJson(const StepRecord& record) {
  Json json = {{"step", record.step}};
  const auto add = [&](const char* key, const auto& value) {
    if (value) json[key] = *value;
  };
  add("loss", record.loss);
  json["seconds"] = record.seconds;
  add("samples_per_second", record.samples_per_second);
  add("grad_norm", record.statistics.grad_norm);
  add("lr", record.statistics.lr);
  add("loss_scale", record.statistics.loss_scale);
  add("skipped", record.statistics.skipped);
  return JsonLine(json);
}

std::string EvaluationJson(int64_t step, double loss) {
  return JsonLine({{"step", step}, {"eval_loss", loss}});
}

std::string CheckJson(const CheckReport& report) {
  Json json = {{"ok", !report.difference}, {"steps", Json::array()}};
  for (const CheckedStep& step : report.steps) {
    Json entry = {{"step", step.step}};
    if (step.losses) {
      entry["loss"] = step.losses->plan;
      entry["oracle_loss"] = step.losses->oracle;
    }
    json["steps"].push_back(entry);
  }
  json["warnings"] = report.warnings;
  if (report.difference) json["difference"] = DifferenceJson(*report.difference);
  if (report.symptom) json["symptom"] = DifferenceJson(*report.symptom);
  return JsonLine(json);
}

std::string WhyJson(const std::vector<Why>& answers) {
  Json values = Json::array();
  for (const Why& why : answers) values.push_back(ValueJson(why));
  return JsonLine({{"values", values}});
}

std::string VerifyJson(const absl::Status& verdict, int64_t ranks) {
  Json json = {{"ok", verdict.ok()}, {"ranks", ranks}};
  if (!verdict.ok()) json["message"] = verdict.message();
  return JsonLine(json);
}

}  // namespace apcc::cli
