#include <algorithm>
#include <cmath>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "commands/command.h"
#include "commands/files.h"
#include "commands/flag_values.h"
#include "commands/model_flags.h"
#include "commands/search_output.h"
#include "compiler/report/sweep_report.h"
#include "compiler/search/search.h"
#include "compiler/sweep/candidates.h"
#include "compiler/sweep/results.h"
#include "support/errors.h"
#include "support/file.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

constexpr int64_t kDefaultSteps = 1000;

absl::Status AddClusters(const std::string& text, sweep::Request& request) {
  std::error_code ignored;
  std::vector<std::string> names = {text};
  if (!std::filesystem::exists(text, ignored)) names = absl::StrSplit(text, ',');
  if (std::ranges::count(names, "") > 0) return Invalid("a cluster's name is empty");
  request.clusters.insert(request.clusters.end(), names.begin(), names.end());
  return absl::OkStatus();
}

absl::Status AddSizes(const std::string& text, sweep::Request& request) {
  for (const std::string_view size : absl::StrSplit(text, ',')) {
    int64_t& devices = request.sizes.emplace_back();
    if (!absl::SimpleAtoi(size, &devices) || devices < 1 || devices > Mesh::kMaxRanks) {
      return Invalid(Quoted(size), " is not a number of devices from 1 to ", Mesh::kMaxRanks);
    }
  }
  return absl::OkStatus();
}

absl::Status AddPrice(const std::string& text, sweep::Request& request) {
  const PatternValue parts = SplitPatternValue(text).value_or(PatternValue{"*", text});
  double price = 0;
  if (!absl::SimpleAtod(parts.value, &price) || !std::isfinite(price) || price < 0) {
    return Invalid(Quoted(text), " is not a price; write it as in --price 2.5 or --price h100=2.5");
  }
  request.prices.push_back({std::string(parts.pattern), price});
  return absl::OkStatus();
}

// A job that one cluster cannot take may suit another, so a failure is a row too.
sweep::Row SearchOn(const proto::Program& program, sweep::Candidate candidate,
                    std::string_view place, Console& console) {
  auto progress = [&](const SearchProgress& state) {
    console.Progress(absl::StrCat(place, ": ", SearchProgressText(state)));
  };
  absl::StatusOr<SearchResult> found =
      Search(program, candidate.job, {.progress = progress, .find_least_devices = false});
  console.Progress("");
  if (!found.ok()) return {.cluster = std::move(candidate), .status = found.status()};
  return {.cluster = std::move(candidate),
          .layout = std::move(found->layout),
          .estimate = std::move(found->estimate),
          .ran_out_of_time = found->ran_out_of_time};
}

std::vector<std::string> WarningsOf(const sweep::Results& results) {
  std::vector<std::string> warnings;
  for (const sweep::Row& row : results.rows) {
    if (!row.status.ok()) {
      warnings.push_back(
          absl::StrCat("no plan for ", row.cluster.name, ": ", row.status.message()));
    } else if (row.ran_out_of_time) {
      warnings.push_back(absl::StrCat("the search on ", row.cluster.name, " ran out of time"));
    }
  }
  return warnings;
}

class SweepCommand : public Command {
 public:
  Usage Declare() override {
    std::vector<FlagGroup> groups = model_.Declare({});
    // --cluster repeats here, and the DEBUGGING flags are for one compilation.
    for (FlagGroup& group : groups) {
      std::erase_if(group.flags, [](const Flag& flag) { return flag.text.name == "--cluster"; });
    }
    std::erase_if(groups, [](const FlagGroup& group) { return group.title == "DEBUGGING"; });
    groups.insert(groups.begin() + 1, OwnFlags());
    return {"sweep", "Search for a plan on several clusters, and compare their times and costs",
            std::move(groups), R"(
  apcc sweep llama.onnx --optimizer adamw --precision bf16 --cluster h100 --cluster a100 \
      --devices 64,128,256 --steps 100000 --price h100=3.2 --price a100=1.5 --report sweep.html)"};
  }

  absl::Status Run(Console& console) override {
    std::vector<std::string> inputs = model_.paths();
    inputs.insert(inputs.end(), request_.clusters.begin(), request_.clusters.end());
    ABSL_RETURN_IF_ERROR(CheckOutputPath(report_path_, inputs));
    model_.AlwaysSearch();
    ABSL_ASSIGN_OR_RETURN(const Problem problem, model_.Load(console));
    ABSL_ASSIGN_OR_RETURN(std::vector<sweep::Candidate> candidates,
                          sweep::CandidatesOf(problem.job, request_));

    sweep::Results results{.model = std::filesystem::path(inputs.front()).filename().string(),
                           .steps = steps_.value_or(kDefaultSteps)};
    for (sweep::Candidate& candidate : candidates) {
      const std::string place =
          absl::StrCat(results.rows.size() + 1, "/", candidates.size(), " ", candidate.name);
      results.rows.push_back(SearchOn(problem.program, std::move(candidate), place, console));
    }
    if (std::ranges::none_of(results.rows, [](const sweep::Row& row) { return row.status.ok(); })) {
      const sweep::Row& first = results.rows.front();
      return Within(first.status, "cannot compile ", inputs.front(), " for any cluster; on ",
                    first.cluster.name);
    }
    return Present(results, console);
  }

 private:
  FlagGroup OwnFlags() {
    auto repeated = [this](FlagText text, auto add) {
      return Flag{std::move(text), Flag::Kind::kRepeated,
                  [this, add](const std::string& value) { return add(value, request_); }};
    };
    return {"SWEEP",
            {repeated({"--cluster", "CLUSTER,...",
                       "A preset, as in h100 or h100:4x8, or a Cluster file. Repeatable"},
                      AddClusters),
             repeated({"--devices", "N,...",
                       "The sizes at which to try each file, and each preset that has no size. "
                       "Repeatable"},
                      AddSizes),
             IntegerFlag({"--steps", "N", "The length of the run. Default: 1000"}, steps_, 1),
             repeated({"--price", "[CLUSTER=]X",
                       "What a device costs for an hour. Repeatable; the last match wins"},
                      AddPrice),
             TextFlag({"--report", "FILE.html", "Also write a page that plots the results"},
                      report_path_),
             JsonFlag(json_)}};
  }

  absl::Status Present(const sweep::Results& results, Console& console) const {
    if (!report_path_.empty()) {
      ABSL_RETURN_IF_ERROR(WriteFileAtomically(report_path_, report::SweepReport(results)));
    }
    console.Warnings(WarningsOf(results));
    ABSL_RETURN_IF_ERROR(json_ ? console.PrintJson(sweep::ResultsJson(results))
                               : console.Print(sweep::ResultsTable(results)));
    if (std::ranges::any_of(results.rows, &sweep::Row::fits)) return absl::OkStatus();
    return absl::FailedPreconditionError(
        "nothing fits on any of these clusters; add larger ones with --devices or --cluster");
  }

  ModelFlags model_;
  sweep::Request request_;
  std::optional<int64_t> steps_;
  std::string report_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeSweepCommand() { return std::make_unique<SweepCommand>(); }

}  // namespace apcc::cli
