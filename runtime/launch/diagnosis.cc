#include "runtime/launch/diagnosis.h"

#include <algorithm>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/errors.h"

namespace apcc::launch {
namespace {

constexpr size_t kMaxListed = 8;

std::string JoinSome(std::vector<std::string> parts, std::string_view separator) {
  if (parts.size() > kMaxListed) {
    parts.resize(kMaxListed);
    parts.emplace_back("and more");
  }
  return absl::StrJoin(parts, separator);
}

using RanksByText = std::map<std::string, std::vector<int64_t>>;

// "rank 2 has 5; ranks 0-1 have 4". The smallest group comes first, as the likeliest culprit.
std::string ListGroups(const RanksByText& ranks_by_text, std::string_view singular,
                       std::string_view plural) {
  std::vector<std::pair<std::string, std::vector<int64_t>>> groups(ranks_by_text.begin(),
                                                                   ranks_by_text.end());
  std::ranges::sort(groups, {}, [](const auto& group) {
    return std::pair(group.second.size(), group.second.front());
  });
  std::vector<std::string> parts;
  parts.reserve(groups.size());
  for (const auto& [text, ranks] : groups) {
    parts.push_back(
        absl::StrCat(RankList(ranks), " ", ranks.size() == 1 ? singular : plural, " ", text));
  }
  return JoinSome(std::move(parts), "; ");
}

// Empty if none does.
std::string WhoWaits(const Witnesses& all, absl::Span<const int64_t> except) {
  RanksByText waiting;
  for (const auto& [rank, witness] : all) {
    if (witness.sighting.waits && !std::ranges::binary_search(except, rank)) {
      waiting[witness.sighting.place].push_back(rank);
    }
  }
  return ListGroups(waiting, "waits", "wait");
}

// Each process is named, if it is the only one.
std::string Who(absl::Span<const int64_t> ranks, const Witnesses& all) {
  if (ranks.size() > 1) return RankList(ranks);
  return absl::StrCat(RankList(ranks), " (", all.at(ranks.front()).process, ")");
}

std::string Lost(absl::Span<const int64_t> culprits, std::string_view how, const Witnesses& all) {
  const std::string others = WhoWaits(all, culprits);
  return absl::StrCat(Who(culprits, all), " ", how, "; ",
                      culprits.size() == 1 ? "it" : Who(culprits.first(1), all), " was last seen ",
                      all.at(culprits.front()).sighting.place, others.empty() ? "" : "; ", others);
}

}  // namespace

std::string RankList(absl::Span<const int64_t> ranks) {
  std::vector<std::string> runs;
  for (size_t first = 0, last = 0; first < ranks.size(); first = ++last) {
    while (last + 1 < ranks.size() && ranks[last + 1] == ranks[last] + 1) ++last;
    runs.push_back(first == last ? absl::StrCat(ranks[first])
                                 : absl::StrCat(ranks[first], "-", ranks[last]));
  }
  return absl::StrCat(ranks.size() == 1 ? "rank " : "ranks ", JoinSome(std::move(runs), ", "));
}

absl::Status Died(absl::Span<const int64_t> culprits, const Witnesses& all) {
  return absl::AbortedError(Lost(culprits, "died", all));
}

absl::Status FellSilent(absl::Span<const int64_t> culprits, const Witnesses& all,
                        absl::Duration timeout) {
  return absl::DeadlineExceededError(
      Lost(culprits,
           absl::StrCat("stalled, and gave no sign of life for ", FormatDuration(timeout)), all));
}

absl::Status Stalled(const Witnesses& all, absl::Duration timeout) {
  RanksByText stuck;
  for (const auto& [rank, witness] : all) {
    if (!witness.sighting.waits) stuck[witness.sighting.place].push_back(rank);
  }
  std::vector<std::string> parts = {ListGroups(stuck, "is stalled", "are stalled"),
                                    WhoWaits(all, {})};
  std::erase(parts, "");
  return absl::DeadlineExceededError(
      absl::StrCat("no rank made progress for ", FormatDuration(timeout), ": ",
                   absl::StrJoin(parts, "; "), ". If the work is only slow, raise the timeout"));
}

absl::Status Failed(absl::Span<const std::pair<int64_t, Failure>> failures, const Witnesses& all,
                    int64_t size) {
  const auto& [status, names_ranks] = failures.front().second;
  std::vector<int64_t> ranks;
  for (const auto& [rank, failure] : failures) {
    if (failure.status == status) ranks.push_back(rank);
  }
  if (names_ranks || std::ssize(ranks) == size) return status;
  std::ranges::sort(ranks);
  return Within(status, Who(ranks, all));
}

absl::Status CheckEqual(const std::string& what, absl::Span<const std::string> values) {
  RanksByText groups;
  for (int64_t rank = 0; rank < std::ssize(values); ++rank) groups[values[rank]].push_back(rank);
  if (groups.size() == 1) return absl::OkStatus();
  return Invalid("the ranks disagree on ", what, ": ", ListGroups(groups, "has", "have"));
}

}  // namespace apcc::launch
