// A step's time and memory in closed form: good to some percent, in about a microsecond. It ranks
// candidates, and the estimator then judges the best of them.
#ifndef APCC_COMPILER_SEARCH_FORECAST_H_
#define APCC_COMPILER_SEARCH_FORECAST_H_

#include <compare>
#include <cstdint>

#include "compiler/search/balance.h"
#include "compiler/search/work.h"

namespace apcc::search {

// Unless the job asks for more.
inline constexpr int kMostVirtualStages = 8;

// What a candidate decides beside its mesh and recomputation.
struct Settings {
  int microbatches = 1;
  proto::Pipeline::Schedule schedule = proto::Pipeline::SCHEDULE_UNSPECIFIED;
  int virtual_stages = 1;
  int zero = 0;
  bool zero_within_node = false;
  // So many of the model's blocks are at ZeRO 3 instead.
  int gathered_blocks = 0;

  auto operator<=>(const Settings&) const = default;
};

struct Outlook {
  proto::Recompute recompute = proto::RECOMPUTE_NONE;
  double seconds = 0;
  double bytes = 0;
  // So many blocks recompute in the way `more` instead.
  int blocks = 0;
  proto::Recompute more = proto::RECOMPUTE_NONE;
};

struct Forecast {
  ByMode<double> seconds{};
  ByMode<double> bytes{};
  // As Estimate::bubble_fraction, without recomputation.
  double bubble = 0;

  // With the job's recomputation, or else the least that fits `limit`, or else the most.
  Outlook Within(double limit, const Problem& problem) const;
};

class Forecaster {
 public:
  Forecaster(const Problem& problem, const MeshLayout& mesh, const WorkModel& work,
             AxisLinks& links);

  // Whether ZeRO has ranks to split over, and whether a node holds some but not all of them.
  bool CanShard() const { return zero_.ranks > 1; }
  bool CanShardWithinNode() const { return zero_.nodes > 1 && zero_.fewest > 1; }
  // With ZeRO 3, and without any activation.
  double LeastBytes() const;
  // With all that can be hidden hidden, and the smallest bubble that the batch allows.
  double LeastSeconds(const WorkModel& work) const;

  // `work` and `balance` are for the settings' micro-batches and stages.
  Forecast Of(const Settings& settings, const Work& work, const Balance& balance) const;

 private:
  // Of one worker's parameters.
  struct State {
    double bytes = 0;
    // Beside the forward and the backward pass of each micro-batch, and the parts that nothing
    // hides.
    double forward_seconds = 0;
    double backward_seconds = 0;
    double call_seconds = 0;
    // Beside the last backward pass, and after it.
    double reduce_seconds = 0;
    double update_seconds = 0;
  };

  State StateAt(int zero, const Settings& settings, double share) const;
  double GradientWidth(const Settings& settings) const;
  // How much longer `compute` takes with `traffic` beside it.
  double Exposed(double traffic, double compute) const;

  const Problem& problem_;
  Holdings held_;
  double workers_;
  double stage_ranks_ = 1;
  bool stages_cross_nodes_ = false;
  GroupSpread zero_;
  // The ranks that sum the gradients of so many elements, and those of them beside ZeRO's.
  struct Reduction {
    double elements = 0;
    GroupSpread all;
    GroupSpread others;
  };
  std::vector<Reduction> reductions_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_FORECAST_H_
