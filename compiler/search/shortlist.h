// Chooses what to compile next. What the estimator said of a finalist corrects the forecasts of
// the candidates that are like it, and those unlike any get the benefit of the doubt.
#ifndef APCC_COMPILER_SEARCH_SHORTLIST_H_
#define APCC_COMPILER_SEARCH_SHORTLIST_H_

#include <cstddef>
#include <optional>
#include <set>
#include <tuple>
#include <vector>

#include "compiler/estimate/estimate.h"
#include "compiler/search/candidates.h"
#include "compiler/search/corrections.h"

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
      : problem_(problem), candidates_(candidates), corrections_(candidates) {}

  // The most promising that may fit and take less than `seconds`. Those close to `beside` lose a
  // little. No pick comes twice.
  std::optional<Pick> Fastest(double seconds, const Pick* beside, double memory_share = 1);
  std::optional<Pick> Smallest();

  void Record(const Pick& pick, const Estimate& estimate);
  void RecordRefusal(const Pick& pick);

 private:
  // Logarithms of a forecast's least figures, so that most candidates are ruled out by a sum.
  struct Floor {
    double seconds = 0;
    double bytes = 0;
  };

  void Update();
  // The logarithm of what a forecast of memory is to be multiplied by.
  double MemoryError(const Correction& correction) const;
  void Add(const Finding& finding);
  std::optional<Pick> Take(std::optional<Pick> pick);

  const Problem& problem_;
  const std::vector<Candidate>& candidates_;
  Corrections corrections_;
  std::vector<Floor> floors_;
  std::optional<double> least_time_error_;
  std::set<std::tuple<size_t, proto::Recompute, int>> taken_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_SHORTLIST_H_
