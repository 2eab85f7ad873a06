#include "tools/apcc/json_output.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "compiler/check/check.h"

namespace apcc::cli {
namespace {

using Json = nlohmann::ordered_json;

// A name from a file need not be UTF-8, on which the default is to throw.
std::string Line(const Json& json) {
  return json.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

Json DifferenceJson(const Difference& difference) {
  Json json = {{"step", difference.step}};
  if (!difference.name.empty()) json["name"] = difference.name;
  if (const auto& element = difference.element) {
    json["index"] = std::vector<int64_t>(element->index.begin(), element->index.end());
    json["plan"] = element->plan;
    json["oracle"] = element->oracle;
  }
  json["message"] = difference.message;
  return json;
}

}  // namespace

std::string StepJson(int64_t step, std::optional<double> loss, double seconds) {
  Json json = {{"step", step}};
  if (loss) json["loss"] = *loss;
  json["seconds"] = seconds;
  return Line(json);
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
  return Line(json);
}

std::string VerifyJson(const absl::Status& verdict, int64_t ranks) {
  Json json = {{"ok", verdict.ok()}, {"ranks", ranks}};
  if (!verdict.ok()) json["message"] = verdict.message();
  return Line(json);
}

}  // namespace apcc::cli
