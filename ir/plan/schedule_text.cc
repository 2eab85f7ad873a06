#include "ir/plan/schedule_text.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "ir/plan/folded_calls.h"

namespace apcc::plan {
namespace {

constexpr size_t kLineWidth = 100;
// A longer drawing is harder to read than the loops.
constexpr size_t kMostTurns = 80;

struct Work {
  // 'F', 'B' or 'W'.
  char letter = 'F';
  int mesh = 0;
  int microbatch = 0;

  auto operator<=>(const Work&) const = default;
};

struct Row {
  std::vector<Work> works;
  std::vector<CallName> names;
};

std::optional<char> LetterOf(proto::Section::Kind kind) {
  if (kind == proto::Section::FORWARD) return 'F';
  if (kind == proto::Section::BACKWARD) return 'B';
  if (kind == proto::Section::WEIGHT_GRADIENT) return 'W';
  return std::nullopt;
}

Row RowOf(const proto::Stage& stage, bool has_microbatches) {
  const std::set<int> meshes(stage.meshes().begin(), stage.meshes().end());
  Row row;
  for (const proto::Call& call : stage.schedule()) {
    const proto::Section& section = stage.sections(call.section());
    const std::optional<char> letter = LetterOf(section.kind());
    if (!letter) continue;
    // Without a loop, one section has the work of all the stage's meshes.
    const int mesh = has_microbatches || meshes.empty() ? section.mesh() : *meshes.begin();
    row.works.push_back({*letter, mesh, call.microbatch()});
    CallName& name = row.names.emplace_back(std::string(1, *letter), call.microbatch());
    if (has_microbatches && meshes.size() > 1) {
      name.after = absl::StrCat(".", std::distance(meshes.begin(), meshes.lower_bound(mesh)));
    }
  }
  return row;
}

// A cell for each row, empty where it is idle.
using Turn = std::vector<std::string>;

class Drawing {
 public:
  explicit Drawing(const std::vector<Row>& rows) : rows_(rows), next_(rows.size()) {
    for (const Row& row : rows) {
      for (const Work& work : row.works) meshes_[work.letter].insert(work.mesh);
    }
  }

  // Nothing if there are too many.
  std::optional<std::vector<Turn>> Turns() {
    std::vector<Turn> turns;
    for (std::vector<size_t> going = RowsThatGo(); !going.empty(); going = RowsThatGo()) {
      if (turns.size() == kMostTurns) return std::nullopt;
      Turn& turn = turns.emplace_back(rows_.size());
      for (const size_t row : going) {
        done_.insert(rows_[row].works[next_[row]]);
        turn[row] = rows_[row].names[next_[row]++].Text();
      }
    }
    return turns;
  }

 private:
  // A micro-batch visits the meshes in order, and then in reverse.
  bool IsReady(const Work& work) const {
    const std::set<int>& meshes = meshes_.at(work.letter);
    const auto own = meshes.find(work.mesh);
    if (work.letter == 'F' && own != meshes.begin()) {
      return done_.contains({'F', *std::prev(own), work.microbatch});
    }
    if (work.letter == 'B' && std::next(own) != meshes.end()) {
      return done_.contains({'B', *std::next(own), work.microbatch});
    }
    return true;
  }

  std::vector<size_t> RowsThatGo() const {
    std::vector<size_t> ready;
    std::vector<size_t> waiting;
    for (size_t row = 0; row < rows_.size(); ++row) {
      if (next_[row] == rows_[row].works.size()) continue;
      (IsReady(rows_[row].works[next_[row]]) ? ready : waiting).push_back(row);
    }
    // A job's table may run branches that are independent in any order.
    return ready.empty() ? waiting : ready;
  }

  const std::vector<Row>& rows_;
  std::map<char, std::set<int>> meshes_;
  std::vector<size_t> next_;
  std::set<Work> done_;
};

std::string Label(size_t row, size_t rows) {
  return absl::StrFormat("  stage %-*d  ", static_cast<int>(absl::StrCat(rows - 1).size()), row);
}

// In bands, one below the other, if it is wider than a line.
std::string Grid(const std::vector<Turn>& turns, size_t rows) {
  size_t width = 0;
  for (const Turn& turn : turns) {
    for (const std::string& cell : turn) width = std::max(width, cell.size() + 1);
  }
  std::string text;
  for (size_t first = 0; first < turns.size();) {
    const size_t end = std::min(turns.size(), first + (kLineWidth - Label(0, rows).size()) / width);
    if (first > 0) text += "\n";
    for (size_t row = 0; row < rows; ++row) {
      size_t last = end;
      while (end == turns.size() && last > first && turns[last - 1][row].empty()) --last;
      std::string line = Label(row, rows);
      for (size_t i = first; i < last; ++i) {
        absl::StrAppendFormat(&line, "%-*s", static_cast<int>(width),
                              turns[i][row].empty() ? "." : turns[i][row]);
      }
      absl::StrAppend(&text, absl::StripTrailingAsciiWhitespace(line), "\n");
    }
    first = end;
  }
  return text;
}

}  // namespace

bool HasMicrobatches(const proto::Plan& plan) {
  return std::ranges::any_of(plan.stages(), [](const proto::Stage& stage) {
    return std::ranges::any_of(stage.schedule(),
                               [](const proto::Call& call) { return call.microbatch() != 0; });
  });
}

std::string ScheduleText(const proto::Plan& plan) {
  const bool has_microbatches = HasMicrobatches(plan);
  std::vector<Row> rows;
  for (const proto::Stage& stage : plan.stages()) rows.push_back(RowOf(stage, has_microbatches));

  std::string text = "schedule (F forward, B backward, W weight gradients, of a micro-batch";
  if (const std::optional<std::vector<Turn>> turns = Drawing(rows).Turns()) {
    return absl::StrCat(text, "; . idle):\n", Grid(*turns, rows.size()));
  }
  text += "; 2x(B0 F4) is B0 F4 B1 F5):\n";
  for (size_t row = 0; row < rows.size(); ++row) {
    absl::StrAppend(&text, Label(row, rows.size()), FoldedCalls(rows[row].names, " "), "\n");
  }
  return text;
}

}  // namespace apcc::plan
