// Spreads the errors of the finalists' forecasts to the candidates that are like them. A small
// model has a hundred thousand candidates and hundreds of finalists, so each pair must be cheap.
#ifndef APCC_COMPILER_SEARCH_CORRECTIONS_H_
#define APCC_COMPILER_SEARCH_CORRECTIONS_H_

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "compiler/search/candidates.h"

namespace apcc::search {

// Errors are logarithms of the estimator's figure over the forecast.
struct Finding {
  size_t candidate = 0;
  double time_error = 0;
  std::optional<double> memory_error;
};

// Sums over the findings, in which the near ones weigh most.
struct Correction {
  // The distance to the nearest, and that on a scale from 0 to 1.
  double nearest = HUGE_VAL;
  double novelty = 1;
  double time_weight = 0;
  double time_error = 0;
  double memory_weight = 0;
  double memory_error = 0;
};

class Corrections {
 public:
  // `candidates` may grow.
  explicit Corrections(const std::vector<Candidate>& candidates) : candidates_(candidates) {}

  void Add(const Finding& finding);
  // Takes in the findings and candidates that are new. What follows is as of the last call.
  void Update();

  const Correction& Of(size_t candidate) const { return corrections_[candidate]; }
  // Between two candidates: about 1 for each thing that makes forecasts err differently.
  double Distance(size_t a, size_t b) const;

 private:
  struct Axis {
    int64_t size = 1;
    // The number of its strategy, or negative for stages.
    int role = 0;
  };
  using Axes = absl::InlinedVector<Axis, 4>;
  // Candidates that follow each other and share a mesh.
  struct Run {
    Axes axes;
    size_t end = 0;
  };
  // Indices into `runs_` and `settings_`.
  struct Traits {
    int run = 0;
    int settings = 0;
  };
  struct Source {
    Finding finding;
    // So many candidates have taken it in.
    size_t reached = 0;
  };

  static double MeshDistance(const Axes& a, const Axes& b);
  Axes AxesOf(const MeshLayout& mesh);
  void Spread(Source& source);

  const std::vector<Candidate>& candidates_;
  std::map<Strategy, int> strategy_numbers_;
  std::map<Settings, int> settings_numbers_;
  std::vector<Settings> settings_;
  std::vector<Run> runs_;
  std::vector<Source> sources_;
  // By candidate.
  std::vector<Traits> traits_;
  std::vector<Correction> corrections_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_CORRECTIONS_H_
