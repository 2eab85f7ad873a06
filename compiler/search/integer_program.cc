#include "compiler/search/integer_program.h"

#include <cmath>
#include <memory>

#include "interfaces/highs_c_api.h"

namespace apcc::search {
namespace {

// As HiGHS's own, for integers.
constexpr double kTolerance = 1e-6;
constexpr HighsInt kDevexPricing = 1;
constexpr HighsInt kNoScaling = 0;

}  // namespace

int IntegerProgram::AddColumn(double cost, bool is_integer) {
  costs_.push_back(cost);
  types_.push_back(is_integer ? kHighsVarTypeInteger : kHighsVarTypeContinuous);
  return static_cast<int>(costs_.size()) - 1;
}

void IntegerProgram::BeginRow(double sum) {
  sums_.push_back(sum);
  starts_.push_back(static_cast<int>(columns_.size()));
}

void IntegerProgram::AddTerm(int column, double factor) {
  columns_.push_back(column);
  factors_.push_back(factor);
}

// A sharding's relaxation nearly always has an integral optimum, and the simplex method alone finds
// it in a fraction of the time that branch and bound takes to prepare.
absl::StatusOr<std::vector<double>> IntegerProgram::Solve() const {
  absl::StatusOr<std::vector<double>> relaxed = Run(/*is_relaxed=*/true);
  if (relaxed.ok() && IsIntegral(*relaxed)) return relaxed;
  return Run(/*is_relaxed=*/false);
}

bool IntegerProgram::IsIntegral(const std::vector<double>& solution) const {
  for (size_t i = 0; i < solution.size(); ++i) {
    if (types_[i] == kHighsVarTypeInteger &&
        std::abs(solution[i] - std::round(solution[i])) > kTolerance)
      return false;
  }
  return true;
}

absl::StatusOr<std::vector<double>> IntegerProgram::Run(bool is_relaxed) const {
  const std::unique_ptr<void, void (*)(void*)> highs(Highs_create(), Highs_destroy);
  Highs_setBoolOptionValue(highs.get(), "output_flag", 0);
  Highs_setIntOptionValue(highs.get(), "threads", 1);
  if (is_relaxed) {
    // Each of these costs more than it saves on a matrix of ones.
    Highs_setStringOptionValue(highs.get(), "presolve", "off");
    Highs_setIntOptionValue(highs.get(), "simplex_scale_strategy", kNoScaling);
    Highs_setIntOptionValue(highs.get(), "simplex_dual_edge_weight_strategy", kDevexPricing);
  } else {
    Highs_setBoolOptionValue(highs.get(), "mip_heuristic_run_feasibility_jump", 0);
    Highs_setDoubleOptionValue(highs.get(), "mip_rel_gap", 1e-7);
  }
  const std::vector<double> zeros(costs_.size(), 0);
  const std::vector<double> ones(costs_.size(), 1);
  Highs_passMip(highs.get(), static_cast<HighsInt>(costs_.size()),
                static_cast<HighsInt>(sums_.size()), static_cast<HighsInt>(columns_.size()),
                kHighsMatrixFormatRowwise, kHighsObjSenseMinimize, 0, costs_.data(), zeros.data(),
                ones.data(), sums_.data(), sums_.data(), starts_.data(), columns_.data(),
                factors_.data(), is_relaxed ? nullptr : types_.data());
  if (Highs_run(highs.get()) == kHighsStatusError ||
      Highs_getModelStatus(highs.get()) != kHighsModelStatusOptimal) {
    return absl::InternalError("HiGHS did not solve the integer program of a sharding");
  }
  std::vector<double> solution(costs_.size());
  Highs_getSolution(highs.get(), solution.data(), nullptr, nullptr, nullptr);
  return solution;
}

}  // namespace apcc::search
