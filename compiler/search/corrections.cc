#include "compiler/search/corrections.h"

#include <algorithm>
#include <utility>

namespace apcc::search {
namespace {

constexpr int kStages = -1;
// How much more a candidate's own finding counts than that of its closest neighbour.
constexpr double kOwnWeight = 100;

// The weight of a sum of distances is the product of their weights.
struct Likeness {
  explicit Likeness(double apart) : distance(apart), weight(std::exp(-4 * apart)) {}

  double distance;
  double weight;
};

double SettingsDistance(const Settings& s, const Settings& t) {
  double distance = 0;
  auto differs = [&](bool holds, double weight) { distance += holds ? weight : 0; };
  differs((s.microbatches > 1) != (t.microbatches > 1), 0.6);
  differs(s.microbatches != t.microbatches, 0.2);
  differs(s.schedule != t.schedule, 0.6);
  differs(s.virtual_stages != t.virtual_stages, 0.2);
  differs(s.zero != t.zero, 0.5);
  differs(s.zero_within_node != t.zero_within_node, 0.3);
  differs(s.gathered_blocks != t.gathered_blocks, 0.1);
  return distance;
}

}  // namespace

double Corrections::MeshDistance(const Axes& a, const Axes& b) {
  if (&a == &b) return 0;
  double distance = 0;
  for (const auto& [from, to] : {std::pair(&a, &b), {&b, &a}}) {
    for (const Axis& axis : *from) {
      double nearest = axis.size == 1 ? 0 : 0.6;
      for (const Axis& other : *to) {
        if (axis.role == other.role)
          nearest = std::min(nearest, axis.size == other.size ? 0.01 : 0.15);
      }
      distance += nearest;
    }
  }
  return distance;
}

double Corrections::Distance(size_t a, size_t b) const {
  return MeshDistance(runs_[traits_[a].run].axes, runs_[traits_[b].run].axes) +
         SettingsDistance(candidates_[a].settings, candidates_[b].settings);
}

Corrections::Axes Corrections::AxesOf(const MeshLayout& mesh) {
  Axes axes;
  for (const MeshAxis& axis : mesh) {
    if (axis.holds_stages) axes.push_back({axis.size, kStages});
    if (axis.layout == nullptr) continue;
    const auto next = static_cast<int>(strategy_numbers_.size());
    axes.push_back(
        {axis.size, strategy_numbers_.try_emplace(axis.layout->strategy, next).first->second});
  }
  return axes;
}

void Corrections::Add(const Finding& finding) { sources_.push_back({finding}); }

void Corrections::Update() {
  for (size_t i = traits_.size(); i < candidates_.size(); ++i) {
    const Candidate& candidate = candidates_[i];
    if (i == 0 || candidate.mesh != candidates_[i - 1].mesh)
      runs_.push_back({AxesOf(*candidate.mesh)});
    runs_.back().end = i + 1;
    const auto [number, is_new] =
        settings_numbers_.try_emplace(candidate.settings, static_cast<int>(settings_.size()));
    if (is_new) settings_.push_back(candidate.settings);
    traits_.push_back({static_cast<int>(runs_.size()) - 1, number->second});
  }
  corrections_.resize(candidates_.size());
  for (Source& source : sources_) {
    if (source.reached < corrections_.size()) Spread(source);
  }
}

void Corrections::Spread(Source& source) {
  const Finding finding = source.finding;
  const Traits found = traits_[finding.candidate];
  std::vector<Likeness> by_settings;
  by_settings.reserve(settings_.size());
  for (const Settings& settings : settings_) {
    by_settings.emplace_back(SettingsDistance(settings, settings_[found.settings]));
  }
  for (size_t i = std::exchange(source.reached, corrections_.size()); i < corrections_.size();) {
    const Run& run = runs_[traits_[i].run];
    const Likeness of_mesh(MeshDistance(run.axes, runs_[found.run].axes));
    for (; i < run.end; ++i) {
      const Likeness& of_settings = by_settings[traits_[i].settings];
      const double distance = of_mesh.distance + of_settings.distance;
      const double weight = distance == 0 ? kOwnWeight : of_mesh.weight * of_settings.weight;
      Correction& correction = corrections_[i];
      if (distance < correction.nearest) {
        correction.nearest = distance;
        correction.novelty = 1 - std::exp(-distance);
      }
      correction.time_weight += weight;
      correction.time_error += weight * finding.time_error;
      if (!finding.memory_error) continue;
      correction.memory_weight += weight;
      correction.memory_error += weight * *finding.memory_error;
    }
  }
}

}  // namespace apcc::search
