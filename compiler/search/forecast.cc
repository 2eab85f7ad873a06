#include "compiler/search/forecast.h"

#include <algorithm>
#include <cmath>

#include "compiler/search/axis_layout.h"
#include "passes/stages/training_costs.h"
#include "proto/cluster.pb.h"

namespace apcc::search {
namespace {

constexpr double kDefaultBucketBytes = 25 << 20;
// To recompute only some blocks has to save this share of the time, and aims at this share of the
// limit.
constexpr double kWorthPartly = 0.007;
constexpr double kFill = 0.98;

double Between(double a, double b, double share) { return a + (b - a) * share; }

}  // namespace

Outlook Forecast::Within(double limit, const Problem& problem) const {
  const proto::Job& job = problem.job;
  const auto blocks = static_cast<double>(problem.model.blocks.size());
  auto with = [&](int mode) {
    return Outlook{static_cast<proto::Recompute>(mode), seconds[mode], bytes[mode]};
  };
  const bool is_auto = job.recompute() == proto::RECOMPUTE_AUTO;
  if (job.has_recompute() && !is_auto) return with(job.recompute());
  int mode = 0;
  for (int more = 1; more < kRecomputeModes && bytes[mode] > limit; ++more) {
    if (bytes[more] >= bytes[mode]) continue;
    if (bytes[more] <= limit) {
      double share = (bytes[mode] - kFill * limit) / (bytes[mode] - bytes[more]);
      const bool by_name = blocks > 0 && !is_auto;
      if (by_name) share = std::ceil(share * blocks) / blocks;
      const double partly = Between(seconds[mode], seconds[more], share);
      if (share < 1 && partly < (1 - kWorthPartly) * seconds[more]) {
        if (!by_name) return {proto::RECOMPUTE_AUTO, partly, limit};
        return {with(mode).recompute, partly, Between(bytes[mode], bytes[more], share),
                static_cast<int>(std::lround(share * blocks)), with(more).recompute};
      }
    }
    mode = more;
  }
  Outlook outlook = with(mode);
  if (is_auto) outlook.recompute = proto::RECOMPUTE_AUTO;
  return outlook;
}

Forecaster::Forecaster(const Problem& problem, const MeshLayout& mesh, const WorkModel& work,
                       AxisLinks& links)
    : problem_(problem), held_(work.Held()), workers_(static_cast<double>(WorkersOf(mesh))) {
  const auto& named = problem.job.zero().axes();
  AxisSet zero_axes = named.empty() ? work.zero_axes() : 0;
  for (size_t a = 0; a < mesh.size(); ++a) {
    if (std::ranges::count(named, mesh[a].name) > 0) zero_axes |= AxisSet{1} << a;
    if (mesh[a].holds_stages) {
      stages_cross_nodes_ = links.SpreadOf(mesh, AxisSet{1} << a).nodes > 1;
    } else if (mesh[a].layout != nullptr) {
      // What ranks hold alike crosses in pieces, which only helps if they share a node.
      const GroupSpread spread = links.SpreadOf(mesh, AxisSet{1} << a);
      const bool shares =
          mesh[a].layout->splits_inputs || mesh[a].layout->strategy.sequence_parallel;
      stage_ranks_ *= static_cast<double>(shares ? spread.ranks : spread.fewest);
    }
  }
  zero_ = links.SpreadOf(mesh, zero_axes);
  for (const auto& [axes, elements] : held_.reduced_elements) {
    if (axes == 0) continue;
    reductions_.push_back(
        {elements, links.SpreadOf(mesh, axes), links.SpreadOf(mesh, axes & ~zero_axes)});
  }
}

double Forecaster::LeastBytes() const {
  const int slots = stages::OptimizerSlots(problem_.job.optimizer().kind());
  return (held_.master_bytes * (1 + slots) + held_.trained_used_bytes + held_.frozen_bytes) /
         (workers_ * static_cast<double>(zero_.ranks));
}

double Forecaster::LeastSeconds(const WorkModel& work) const {
  const double rows =
      std::ceil(static_cast<double>(problem_.model.batch) / static_cast<double>(work.batch_ways()));
  const double laps = std::clamp(static_cast<double>(problem_.model.stretches.size()) / workers_,
                                 1.0, static_cast<double>(kMostVirtualStages));
  const double compute =
      work.LeastSeconds() * std::max(1 + (workers_ - 1) / (2 * laps * rows), workers_ / rows);
  double traffic = 0;
  for (const Reduction& each : reductions_) {
    traffic += problem_.cluster.CollectiveSeconds(proto::ALL_REDUCE, each.all,
                                                  each.elements * GradientWidth({}) / workers_);
  }
  return compute + Exposed(traffic, compute);
}

double Forecaster::GradientWidth(const Settings& settings) const {
  const ElementType given = problem_.job.gradient_precision();
  const bool widens =
      given == proto::ELEMENT_TYPE_UNSPECIFIED ? settings.microbatches > 1 : given == proto::F32;
  return (widens ? held_.master_bytes : held_.trained_used_bytes) /
         std::max(held_.trained_elements, 1.0);
}

double Forecaster::Exposed(double traffic, double compute) const {
  if (problem_.job.no_overlap()) return traffic;
  const double hidden = std::min(traffic, compute);
  return traffic - hidden + hidden * problem_.cluster.DeviceOf(0).overlap_slowdown();
}

// `share` is the worker's part of the model.
Forecaster::State Forecaster::StateAt(int zero, const Settings& settings, double share) const {
  const Cluster& cluster = problem_.cluster;
  const proto::Job& job = problem_.job;
  GroupSpread group = zero == 0 ? GroupSpread() : zero_;
  GroupSpread across;
  if (zero > 0 && (settings.zero_within_node || job.zero().within_node())) {
    group = {zero_.fewest, 1, zero_.fewest};
    across = {zero_.nodes, zero_.nodes, 1};
  }
  const auto ways = static_cast<double>(group.ranks);
  auto split_from = [&](int stage, double bytes) { return zero >= stage ? bytes / ways : bytes; };
  const double width = GradientWidth(settings);
  const double used = share * held_.used_bytes;
  const double trained_used = share * held_.trained_used_bytes;
  const double gradients = share * held_.trained_elements * width;
  const double updated = split_from(
      1, share * held_.master_bytes * (1 + stages::OptimizerSlots(job.optimizer().kind())));
  const double layers =
      std::max(1.0, share * static_cast<double>(problem_.model.segments[proto::RECOMPUTE_FULL]));
  const double layer =
      std::max(used / layers, held_.largest_elements * held_.used_bytes /
                                  std::max(held_.trained_elements, held_.used_bytes / 4));

  State state;
  const bool has_copy = zero < 3 && (ways > 1 || held_.trained_used_bytes < held_.master_bytes);
  state.bytes = updated + split_from(2, gradients) + split_from(3, share * held_.frozen_bytes) +
                (has_copy ? trained_used : 0);
  if (zero >= 2 && gradients > 0)
    state.bytes += 2 * layer * width * held_.trained_elements / held_.trained_used_bytes;
  if (zero == 3) state.bytes += 2 * layer;

  const double bucket =
      job.has_bucket_bytes() ? static_cast<double>(job.bucket_bytes()) : kDefaultBucketBytes;
  auto seconds = [&](proto::CollectiveKind kind, const GroupSpread& spread, double bytes) {
    if (spread.ranks < 2 || bytes == 0) return 0.0;
    const double calls =
        zero > 0 ? layers : std::ceil(bytes / std::max({bucket, bytes / (4 * layers), 1.0}));
    return calls * cluster.CollectiveSeconds(kind, spread, bytes / calls);
  };
  double scatter = 0;
  for (const Reduction& each : reductions_) {
    const double bytes = share * each.elements * width;
    if (zero > 0) scatter += seconds(proto::REDUCE_SCATTER, group, bytes);
    state.reduce_seconds +=
        seconds(proto::ALL_REDUCE, zero > 0 ? each.others : each.all, bytes / ways) +
        seconds(proto::ALL_REDUCE, across, bytes / ways);
  }
  (zero >= 2 ? state.backward_seconds : state.reduce_seconds) += scatter;
  const KernelPrices& kernels = cluster.Kernels();
  const double launches = share * held_.trained_tensors * kernels.MemoryBound(0);
  if (gradients > 0) {
    state.update_seconds =
        2 * launches + kernels.MemoryBound(2 * updated + 2 * split_from(1, gradients) +
                                           (has_copy ? 3 * split_from(1, trained_used) : 0));
  }
  if (zero == 3) {
    const double gather = seconds(proto::ALL_GATHER, group, used);
    state.forward_seconds = gather;
    if (gradients > 0) state.backward_seconds += gather;
  } else {
    state.update_seconds += seconds(proto::ALL_GATHER, group, trained_used);
  }
  const double calls = settings.virtual_stages;
  state.call_seconds =
      std::min(1.0, calls / layers) * (state.forward_seconds + state.backward_seconds);
  if (settings.microbatches > 1 && gradients > 0) {
    state.call_seconds +=
        kernels.MemoryBound(2 * split_from(2, gradients) + split_from(2, trained_used)) +
        launches / 2;
  }
  return state;
}

Forecast Forecaster::Of(const Settings& settings, const Work& work, const Balance& balance) const {
  const double p = workers_;
  const double v = settings.virtual_stages;
  const double m = settings.microbatches;
  const double share = (1 + (balance.parameters - 1) / v) / p;
  State state = StateAt(settings.zero, settings, share);
  if (settings.gathered_blocks > 0) {
    const State gathered = StateAt(3, settings, share);
    const double part =
        settings.gathered_blocks / static_cast<double>(problem_.model.blocks.size());
    for (double State::* field :
         {&State::bytes, &State::forward_seconds, &State::backward_seconds, &State::call_seconds,
          &State::reduce_seconds, &State::update_seconds}) {
      state.*field = Between(state.*field, gathered.*field, part);
    }
  }

  const bool trains = problem_.job.has_optimizer();
  const bool overlaps = !problem_.job.no_overlap();
  const bool defers = settings.schedule == proto::Pipeline::ZERO_BUBBLE;
  const double transfer =
      p == 1 ? 0
             : problem_.cluster.ExchangeSeconds(balance.crossing_bytes / (m * stage_ranks_),
                                                stages_cross_nodes_);
  const double transfers = (trains ? 2 : 1) * transfer;
  // A weight that the first and the last stage share goes there, and its gradient comes back.
  if (p > 1 && held_.shared_elements > 0) {
    const double width = (held_.trained_used_bytes / std::max(held_.trained_elements, 1.0)) +
                         GradientWidth(settings);
    state.update_seconds += problem_.cluster.ExchangeSeconds(
        held_.shared_elements * width / static_cast<double>(zero_.fewest), stages_cross_nodes_);
  }
  double in_flight = p + (v > 1 ? (defers && overlaps ? 0 : (p - 1) / v) : 0);
  if (settings.schedule == proto::Pipeline::GPIPE && p > 1) in_flight = m;
  in_flight = std::min(in_flight, m);

  Forecast forecast;
  for (int mode = 0; mode < kRecomputeModes; ++mode) {
    const double forward = work.forward_seconds / p;
    const double backward = (work.backward_seconds + work.redo_seconds[mode]) / p;
    const double mean = forward + backward + state.call_seconds +
                        Exposed(state.forward_seconds, forward) +
                        Exposed(state.backward_seconds, backward);
    double slowest = mean * balance.time;
    if (!overlaps) {
      slowest += std::min(2 * v, p * v - 1) * transfers;
    } else if (v == 1 && trains && settings.schedule != proto::Pipeline::GPIPE) {
      slowest += transfers * (p - 1) / p;
    }
    // What a rank sends and what it receives take turns on one stream.
    slowest = std::max(slowest, std::min(2 * v, p * v - 1) * transfers);
    const double deferred =
        defers && (overlaps || v == 1) ? 1.5 * work.weight_gradient_seconds / p : 0;
    const double filled = m * slowest + (p - 1) * (std::max(mean - deferred, 0.0) / v + transfers);
    const double one_by_one = p * mean + (p * v - 1) * transfers + (m - 1) * slowest / v;
    const bool loops = m > 1 || p > 1;
    const double layers =
        std::max<double>(1, static_cast<double>(problem_.model.segments[proto::RECOMPUTE_FULL]));
    const double reduce =
        loops ? state.reduce_seconds
              : Between(Exposed(state.reduce_seconds, backward), state.reduce_seconds, 1 / layers);
    forecast.seconds[mode] = std::max(filled, one_by_one) + reduce + state.update_seconds;
    if (mode == 0 && p > 1)
      forecast.bubble = std::max(0.0, 1 - m * mean / std::max(filled, one_by_one));
    forecast.bytes[mode] = state.bytes + held_.other_bytes + in_flight * work.kept_bytes[mode] / p +
                           work.passing_bytes[mode];
  }
  return forecast;
}

}  // namespace apcc::search
