#include "compiler/estimate/communication.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <functional>
#include <set>
#include <tuple>
#include <utility>
#include <variant>

#include "compiler/estimate/groups.h"
#include "compiler/estimate/time_model.h"
#include "compiler/estimate/value_names.h"
#include "compiler/estimate/whole_bytes.h"
#include "ir/plan/passages.h"

namespace apcc {
namespace {

int64_t AddBytes(int64_t sum, int64_t count, int64_t bytes) {
  return WholeBytes(static_cast<double>(sum) +
                    static_cast<double>(count) * static_cast<double>(bytes));
}

int64_t MessageBytes(const plan::Instruction& instruction, const plan::Collective& collective,
                     size_t move, int64_t rank) {
  auto side_bytes = [&](const std::vector<plan::View>& views,
                        const std::vector<Message>& messages) {
    if (views.empty()) return int64_t{0};
    int64_t elements = 0;
    for (const Message& message : messages) elements += message.peer == rank ? 0 : message.count;
    if (!IsExchange(collective.kind)) elements = ElementCount(views[move].shape);
    return elements * ByteWidth(views[move].type);
  };
  return std::max(side_bytes(instruction.inputs, collective.moves[move].sends),
                  side_bytes(instruction.outputs, collective.moves[move].receives));
}

int64_t RanksOf(const plan::Collective& collective, int64_t rank) {
  if (!IsExchange(collective.kind)) return std::ssize(collective.group);
  std::set<int64_t> ranks = {rank};
  for (const Message& message : collective.moves[0].sends) ranks.insert(message.peer);
  for (const Message& message : collective.moves[0].receives) ranks.insert(message.peer);
  return std::ssize(ranks);
}

// By stage.
std::map<int, int64_t> BusiestRanks(const StepTrace& step) {
  std::map<int, int64_t> ranks;
  std::map<int, double> most;
  for (const int64_t rank : step.classes().representatives) {
    const plan::RankProgram& program = step.ProgramOf(rank);
    const std::vector<int> calls = plan::CountCalls(program);
    double bytes = 0;
    for (size_t s = 0; s < calls.size(); ++s) {
      for (const plan::Instruction& instruction : program.sections[s].instructions) {
        bytes += calls[s] * BytesReceived(instruction, rank);
      }
    }
    if (most.contains(program.stage) && bytes <= most[program.stage]) continue;
    most[program.stage] = bytes;
    ranks[program.stage] = rank;
  }
  return ranks;
}

void ListCollectives(const plan::Plan& plan, const StepTrace& step, int64_t rank,
                     const ValueNames& names, std::vector<CollectiveCost>& list) {
  const plan::RankProgram& program = step.ProgramOf(rank);
  const HeldValues held = HeldValues::Of(plan, program);
  const StepTrace::Sums sums = step.SumsOf(rank);
  std::vector<bool> seen(program.sections.size());
  for (const plan::Call& call : program.schedule) {
    if (seen[call.section]) continue;
    seen[call.section] = true;
    const std::vector<plan::Instruction>& section = program.sections[call.section].instructions;
    for (size_t i = 0; i < section.size(); ++i) {
      const auto* collective = std::get_if<plan::Collective>(&section[i].operation);
      if (collective == nullptr || !MeetsOtherRanks(*collective, rank)) continue;
      const HeldValues::Use& use = held.uses[call.section][i];
      const StepTrace::Sum& sum = sums[call.section][i];
      CollectiveCost& cost = list.emplace_back(CollectiveCost{
          .stage = program.stage,
          .rank = rank,
          .kind = collective->kind,
          .part = use.part,
          .axes = AxisNames(plan, *collective),
          .ranks = RanksOf(*collective, rank),
          .count = sum.executions,
          .bytes_received =
              WholeBytes(static_cast<double>(sum.executions) * BytesReceived(section[i], rank)),
          .seconds = sum.seconds,
          .exposed_seconds = sum.exposed_seconds});
      for (size_t move = 0; move < collective->moves.size(); ++move) {
        const HeldValue& value = held.values[(use.reads.empty() ? use.writes : use.reads)[move]];
        cost.values.push_back(
            {names.Of(value), value.module, MessageBytes(section[i], *collective, move, rank)});
        cost.bytes += cost.values.back().bytes;
      }
      std::ranges::stable_sort(cost.values, std::greater(), &CollectiveCost::Value::bytes);
    }
  }
}

std::vector<MessageBin> HistogramOf(const std::vector<CollectiveCost>& collectives) {
  std::map<int64_t, MessageBin> bins;
  for (const CollectiveCost& cost : collectives) {
    const auto least = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(cost.bytes)));
    MessageBin& bin = bins[least];
    bin.least_bytes = least;
    bin.most_bytes = least + std::max<int64_t>(least - 1, 0);
    bin.count += cost.count;
    bin.count_by_kind[cost.kind] += cost.count;
    bin.bytes = AddBytes(bin.bytes, cost.count, cost.bytes);
    bin.exposed_seconds += cost.exposed_seconds;
  }
  std::vector<MessageBin> histogram;
  histogram.reserve(bins.size());
  for (auto& [least, bin] : bins) histogram.push_back(std::move(bin));
  return histogram;
}

}  // namespace

Communication ExplainCommunication(const plan::Plan& plan, const StepTrace& step) {
  const ValueNames names(plan.message());
  Communication communication;
  for (const auto& [stage, rank] : BusiestRanks(step)) {
    ListCollectives(plan, step, rank, names, communication.collectives);
  }
  communication.histogram = HistogramOf(communication.collectives);
  return communication;
}

std::vector<CollectiveFamily> FoldCollectives(const std::vector<CollectiveCost>& collectives) {
  using Key = std::tuple<ValueFamily::Key, size_t, proto::CollectiveKind, StepPart,
                         std::vector<std::string>, int64_t, int64_t>;
  std::map<Key, size_t> places;
  std::vector<CollectiveFamily> families;
  std::vector<ValueFamily> names;
  for (const CollectiveCost& cost : collectives) {
    const CollectiveCost::Value& largest = cost.values.front();
    const auto [place, added] =
        places.try_emplace({ValueFamily::KeyOf(largest.name, largest.module), cost.values.size(),
                            cost.kind, cost.part, cost.axes, cost.ranks, cost.bytes},
                           families.size());
    if (added) {
      families.push_back({cost});
      names.emplace_back();
    } else {
      CollectiveCost& sum = families[place->second].sum;
      sum.count += cost.count;
      sum.bytes_received = AddBytes(sum.bytes_received, 1, cost.bytes_received);
      sum.seconds += cost.seconds;
      sum.exposed_seconds += cost.exposed_seconds;
    }
    families[place->second].last_stage = cost.stage;
    names[place->second].Add(largest.name, largest.module);
  }
  for (size_t i = 0; i < families.size(); ++i) {
    families[i].sum.values.front().name = names[i].Name();
    families[i].sum.values.front().module = names[i].Module();
  }
  // To the nanosecond, so that rounding in the simulated clock does not order equal costs.
  std::ranges::stable_sort(families, std::greater(), [](const CollectiveFamily& family) {
    return std::pair(std::round(family.sum.exposed_seconds * 1e9),
                     std::round(family.sum.seconds * 1e9));
  });
  return families;
}

}  // namespace apcc
