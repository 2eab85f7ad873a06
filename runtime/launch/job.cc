#include "runtime/launch/job.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <map>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/launch/diagnosis.h"
#include "support/file.h"

namespace apcc::launch {
namespace {

// `all` has each rank's values, packed.
absl::Status Compare(absl::Span<const Fact> facts, const std::vector<std::string>& all) {
  std::vector<std::vector<std::string>> values(facts.size());
  for (const std::string& packed : all) {
    std::vector<std::string> fields = Unpack(packed).value_or(std::vector<std::string>());
    fields.resize(facts.size(), "none");
    for (size_t i = 0; i < facts.size(); ++i) values[i].push_back(std::move(fields[i]));
  }
  for (size_t i = 0; i < facts.size(); ++i) {
    ABSL_RETURN_IF_ERROR(CheckEqual(facts[i].what, values[i]));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Job::FailAll(absl::Status cause) const {
  peers.Fail(cause);
  return cause;
}

absl::Status Job::Agree(absl::Span<const Fact> facts) const {
  std::vector<std::string> values;
  for (const Fact& fact : facts) values.push_back(fact.value);
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> all, peers.Gather(Pack(values)));
  if (rank() == 0) {
    if (absl::Status status = Compare(facts, all); !status.ok()) return FailAll(std::move(status));
  }
  return peers.Broadcast("").status();
}

absl::StatusOr<std::vector<int64_t>> Job::RanksSharing(std::string_view key) const {
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> keys, peers.Gather(key));
  if (rank() != 0) {
    ABSL_ASSIGN_OR_RETURN(const std::string bytes, peers.Receive(0));
    std::vector<int64_t> ranks(bytes.size() / sizeof(int64_t));
    std::memcpy(ranks.data(), bytes.data(), ranks.size() * sizeof(int64_t));
    return ranks;
  }
  std::map<std::string_view, std::vector<int64_t>> groups;
  for (int64_t other = 0; other < size(); ++other) groups[keys[other]].push_back(other);
  for (int64_t other = 1; other < size(); ++other) {
    const std::vector<int64_t>& ranks = groups[keys[other]];
    peers.Send(other,
               {reinterpret_cast<const char*>(ranks.data()), ranks.size() * sizeof(int64_t)});
  }
  return groups[key];
}

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string HostKey() {
  // Clones of one machine may share its name, and containers share their kernel's boot.
  return absl::StrCat(HostName(), " ", ReadFile("/proc/sys/kernel/random/boot_id").value_or(""));
}

std::string DescribeProcess() { return absl::StrCat("process ", getpid(), " on ", HostName()); }

}  // namespace apcc::launch
