// Chooses what to compile next. What the estimator said of a finalist corrects the forecasts of
// the candidates that are like it, and those unlike any get the benefit of the doubt.
#ifndef APCC_COMPILER_SEARCH_SHORTLIST_H_
#define APCC_COMPILER_SEARCH_SHORTLIST_H_

#include <cmath>
#include <cstddef>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "compiler/estimate/estimate.h"
#include "compiler/search/candidates.h"

namespace apcc::search {

struct Pick {
  size_t candidate = 0;
  // As forecast, without corrections.
  Outlook outlook;
};

class Shortlist {
 public:
  // `candidates` may grow.
  Shortlist(const Problem& problem, const std::vector<Candidate>& candidates)
      : problem_(problem), candidates_(candidates) {}

  // The most promising that may fit and take less than `seconds`. Those close to `beside` lose a
  // little. No pick comes twice.
  std::optional<Pick> Fastest(double seconds, const Pick* beside, double memory_share = 1);
  std::optional<Pick> Smallest();

  void Record(const Pick& pick, const Estimate& estimate);
  void RecordRefusal(const Pick& pick);

 private:
  // Errors are logarithms of the estimator's figure over the forecast.
  struct Finding {
    size_t candidate = 0;
    double time_error = 0;
    std::optional<double> memory_error;
    // A mesh's candidates follow each other, so this saves most comparisons of meshes.
    const MeshLayout* last_mesh = nullptr;
    double last_distance = 0;
  };
  struct Correction {
    size_t findings = 0;
    double nearest = HUGE_VAL;
    double time_weight = 0;
    double time_error = 0;
    double memory_weight = 0;
    double memory_error = 0;
  };

  const Correction& CorrectionOf(size_t candidate);
  double MemoryRatio(size_t candidate);
  std::optional<Pick> Take(std::optional<Pick> pick);

  const Problem& problem_;
  const std::vector<Candidate>& candidates_;
  std::vector<Finding> findings_;
  std::vector<Correction> corrections_;
  std::set<std::tuple<size_t, proto::Recompute, int>> taken_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_SHORTLIST_H_
