#include "compiler/sweep/results.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "support/json.h"
#include "support/names/names.h"
#include "support/quantity_text.h"
#include "support/table.h"

namespace apcc::sweep {
namespace {

constexpr double kUnknown = std::numeric_limits<double>::quiet_NaN();
constexpr double kSecondsPerHour = 3600;
constexpr double kHoursPerDay = 24;

// All are unknown where nothing fits, and the cost is without a price.
struct Figures {
  double step_seconds = kUnknown;
  double mfu = kUnknown;
  double device_hours = kUnknown;
  double days = kUnknown;
  double cost = kUnknown;
};

// The whole cluster is rented, even if the job's mesh leaves some of it idle.
Figures FiguresOf(const Row& row, int64_t steps) {
  if (!row.fits()) return {};
  const double hours = row.estimate.step_seconds * static_cast<double>(steps) / kSecondsPerHour;
  const double device_hours = hours * static_cast<double>(row.cluster.devices);
  return {.step_seconds = row.estimate.step_seconds,
          .mfu = row.estimate.mfu,
          .device_hours = device_hours,
          .days = hours / kHoursPerDay,
          .cost = device_hours * row.cluster.price_per_device_hour.value_or(kUnknown)};
}

// Null if the figure is known nowhere.
const Row* Least(const Results& results, double Figures::* figure) {
  const Row* best = nullptr;
  double least = std::numeric_limits<double>::infinity();
  for (const Row& row : results.rows) {
    const double value = FiguresOf(row, results.steps).*figure;
    if (value < least) {
      least = value;
      best = &row;
    }
  }
  return best;
}

// To three digits, but all of a whole number's.
std::string FormatAmount(double amount) {
  if (std::isnan(amount)) return "-";
  return amount >= 100 ? absl::StrFormat("%.0f", amount) : absl::StrFormat("%#.3g", amount);
}

std::string Outcome(const Row& row) {
  if (!row.status.ok()) return "no plan";
  if (row.fits()) return row.layout;
  return absl::StrCat("nothing fits: the smallest needs ",
                      FormatBytes(row.estimate.peak_memory_bytes), " of ",
                      FormatBytes(row.estimate.device_memory_bytes));
}

Json RowJson(const Row& row, int64_t steps) {
  const Figures figures = FiguresOf(row, steps);
  Json json = {{"cluster", row.cluster.name},
               {"kind", row.cluster.kind},
               {"devices", row.cluster.devices},
               {"fits", row.fits()},
               {"step_seconds", figures.step_seconds},
               {"mfu", figures.mfu},
               {"device_hours", figures.device_hours},
               {"days", figures.days},
               {"price", row.cluster.price_per_device_hour.value_or(kUnknown)},
               {"cost", figures.cost}};
  if (!row.status.ok()) {
    json["error"] = row.status.message();
    return json;
  }
  Json mesh = Json::object();
  for (const Mesh::Axis& axis : row.estimate.mesh) mesh[axis.name] = axis.size;
  json["layout"] = row.layout;
  json["mesh"] = mesh;
  json["peak_memory_bytes"] = row.estimate.peak_memory_bytes;
  json["device_memory_bytes"] = row.estimate.device_memory_bytes;
  json["ran_out_of_time"] = row.ran_out_of_time;
  return json;
}

}  // namespace

std::string ResultsJson(const Results& results) {
  Json rows = Json::array();
  for (const Row& row : results.rows) rows.push_back(RowJson(row, results.steps));
  auto cluster_with_least = [&](double Figures::* figure) {
    const Row* row = Least(results, figure);
    return row != nullptr ? Json(row->cluster.name) : Json();
  };
  return PrintableJsonLine({{"model", results.model},
                            {"steps", results.steps},
                            {"rows", rows},
                            {"fastest", cluster_with_least(&Figures::step_seconds)},
                            {"cheapest", cluster_with_least(&Figures::cost)}});
}

std::string ResultsTable(const Results& results) {
  const bool has_prices = std::ranges::any_of(
      results.rows, [](const Row& row) { return row.cluster.price_per_device_hour.has_value(); });
  TableRows table = {
      {"cluster", "layout", "devices", "step", "MFU", "device-hours", "days", "cost"}};
  for (const Row& row : results.rows) {
    const Figures figures = FiguresOf(row, results.steps);
    table.push_back(
        {Printable(row.cluster.name), Printable(Outcome(row)), absl::StrCat(row.cluster.devices),
         row.fits() ? FormatSeconds(figures.step_seconds) : "-",
         row.fits() ? FormatPercent(figures.mfu) : "-", FormatAmount(figures.device_hours),
         FormatAmount(figures.days), FormatAmount(figures.cost)});
  }
  if (!has_prices) {
    for (std::vector<std::string>& cells : table) cells.pop_back();
  }
  std::string text = absl::StrCat("Estimates for ", Counted(results.steps, "step"),
                                  ", not measurements:\n", FormatTable(table, /*left_columns=*/2));
  if (const Row* fastest = Least(results, &Figures::step_seconds)) {
    absl::StrAppend(&text, "\nFastest: ", Printable(fastest->cluster.name), "\n");
  }
  if (const Row* cheapest = Least(results, &Figures::cost)) {
    absl::StrAppend(&text, "Cheapest: ", Printable(cheapest->cluster.name), "\n");
  }
  return text;
}

}  // namespace apcc::sweep
