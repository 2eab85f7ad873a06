#include "passes/pipeline/table.h"

#include <algorithm>
#include <optional>
#include <string_view>

#include "absl/status/status_macros.h"
#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "support/errors.h"

namespace apcc::pipeline {
namespace {

// In the order of Work.
constexpr std::string_view kLetters = "FBW";

std::optional<int> ParseNumber(std::string_view text) {
  int number = 0;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &number)) {
    return std::nullopt;
  }
  return number;
}

absl::StatusOr<Entry> ParseEntry(std::string_view text, const std::vector<int>& chunks,
                                 int microbatches) {
  const size_t work = kLetters.find(text.front());
  const size_t dot = text.find('.');
  const std::optional<int> microbatch = ParseNumber(text.substr(1, dot - 1));
  const std::optional<int> stage = dot == text.npos ? 0 : ParseNumber(text.substr(dot + 1));
  if (work == kLetters.npos || !microbatch || !stage) {
    return Invalid("is not F, B or W and a micro-batch, as in F3, or F3.1 with virtual stages");
  }
  if (*microbatch >= microbatches) {
    return Invalid("names micro-batch ", *microbatch, ", but the last is ", microbatches - 1);
  }
  if (*stage >= std::ssize(chunks)) {
    return Invalid("names virtual stage ", *stage, ", but the last of these ranks is ",
                   chunks.size() - 1);
  }
  return Entry{static_cast<Work>(work), chunks[*stage], *microbatch};
}

class RowParser {
 public:
  RowParser(const Problem& problem, bool splits_backward)
      : problem_(problem), seen_(EntryCount(problem)) {
    if (problem.trains) works_.push_back(Work::kBackward);
    if (problem.trains && splits_backward) works_.push_back(Work::kWeightGradient);
  }

  absl::StatusOr<Row> Parse(std::string_view text, const std::vector<int>& chunks) {
    Row row;
    for (const std::string_view word :
         absl::StrSplit(text, absl::ByAnyChar(" \t\r\n,"), absl::SkipEmpty())) {
      const absl::StatusOr<Entry> entry = ParseEntry(word, chunks, problem_.microbatches);
      const absl::Status status = entry.ok() ? Add(*entry) : entry.status();
      if (!status.ok()) {
        return Invalid("'", word, "' ", status.message());
      }
      if (problem_.trains || entry->work == Work::kForward) row.push_back(*entry);
    }
    ABSL_RETURN_IF_ERROR(CheckComplete(chunks));
    return row;
  }

 private:
  absl::Status Add(const Entry& entry) {
    const size_t index = EntryIndex(problem_, entry);
    if (seen_[index]) return Invalid("is there twice");
    seen_[index] = true;
    return absl::OkStatus();
  }

  absl::Status CheckComplete(const std::vector<int>& chunks) const {
    for (const Work work : works_) {
      for (int microbatch = 0; microbatch < problem_.microbatches; ++microbatch) {
        for (const int chunk : chunks) {
          const Entry entry{work, chunk, microbatch};
          // No stage waits for the first one's backward work, so it is never split.
          const bool is_optional = work == Work::kWeightGradient && chunk == 0;
          if (is_optional || seen_[EntryIndex(problem_, entry)]) continue;
          return Invalid("'", EntryText(problem_, entry), "' is missing",
                         work == Work::kWeightGradient
                             ? "; a table with W needs one for every B after the first stage"
                             : "");
        }
      }
    }
    return absl::OkStatus();
  }

  const Problem& problem_;
  std::vector<Work> works_ = {Work::kForward};
  std::vector<bool> seen_;
};

}  // namespace

std::vector<std::vector<int>> ChunksByWorker(const Problem& problem) {
  std::vector<std::vector<int>> chunks;
  for (int chunk = 0; chunk < std::ssize(problem.chunks); ++chunk) {
    const size_t worker = problem.chunks[chunk].worker;
    chunks.resize(std::max(chunks.size(), worker + 1));
    chunks[worker].push_back(chunk);
  }
  return chunks;
}

std::string EntryText(const Problem& problem, const Entry& entry) {
  const std::vector<int> own = ChunksByWorker(problem)[problem.chunks[entry.chunk].worker];
  std::string text =
      absl::StrCat(kLetters.substr(static_cast<size_t>(entry.work), 1), entry.microbatch);
  if (own.size() > 1)
    absl::StrAppend(&text, ".", std::ranges::find(own, entry.chunk) - own.begin());
  return text;
}

absl::StatusOr<Table> ParseTable(const Problem& problem, const proto::Pipeline& settings) {
  const std::vector<std::vector<int>> chunks = ChunksByWorker(problem);
  if (settings.table_size() != std::ssize(chunks)) {
    return Invalid("pipeline.table needs a row for each set of ranks that has stages: ",
                   chunks.size(), ", not ", settings.table_size());
  }
  RowParser parser(problem, SplitsBackward(settings));
  Table table;
  for (int worker = 0; worker < settings.table_size(); ++worker) {
    absl::StatusOr<Row> row = parser.Parse(settings.table(worker), chunks[worker]);
    if (!row.ok()) {
      return Invalid("pipeline.table, row ", worker, ": ", row.status().message());
    }
    table.push_back(*std::move(row));
  }
  return table;
}

}  // namespace apcc::pipeline
