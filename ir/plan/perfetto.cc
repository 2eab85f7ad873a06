#include "ir/plan/perfetto.h"

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>
#include <variant>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/plan/names.h"
#include "support/json_writer.h"

namespace apcc::plan {
namespace {

// Streams follow it. Perfetto takes thread 0 for the kernel's idle task.
constexpr int kScheduleThread = 1;
// Every slice repeats its names, so their length bounds the file too.
constexpr size_t kLongestName = 256;

std::string_view Shortened(std::string_view name) { return name.substr(0, kLongestName); }

// How many events of each call to keep, from its first on, so that they are at most `room`.
std::vector<int64_t> KeptEvents(const RankTrace& trace, int64_t room) {
  const std::vector<Call>& schedule = trace.program->schedule;
  std::vector<int64_t> events(schedule.size());
  for (const TraceEvent& event : trace.events) ++events[event.call];
  std::vector<int64_t> kept(schedule.size());
  auto keep = [&](size_t call) {
    const int64_t more = std::min(events[call] - kept[call], room);
    kept[call] += more;
    room -= more;
  };
  std::vector<bool> was_called(trace.program->sections.size());
  for (size_t call = 0; call < schedule.size(); ++call) {
    if (!was_called[schedule[call].section]) keep(call);
    was_called[schedule[call].section] = true;
  }
  for (size_t call = 0; call < schedule.size(); ++call) keep(call);
  return kept;
}

class TraceWriter {
 public:
  TraceWriter(PerfettoOptions options, size_t ranks)
      : options_(std::move(options)),
        slices_per_rank_(options_.max_slices / std::max<int64_t>(1, static_cast<int64_t>(ranks))) {}

  // Once. `add_ranks` calls AddRank.
  PerfettoFile Write(absl::FunctionRef<void()> add_ranks) {
    json_.Object([&] {
      json_.Field("displayTimeUnit", "ms");
      json_.Key("traceEvents").Array(add_ranks);
      NoteOmission(calls_, "calls of the schedule", "the last ones");
      NoteOmission(instructions_, "instructions", "the first call of each section comes first");
      json_.BreakLine();
      json_.Key("otherData").Object([&] {
        json_.Field("source", source());
        json_.Key("omissions").Values(options_.omissions);
      });
    });
    return {std::move(json_).Finish() + "\n", std::move(options_.omissions)};
  }

  void AddRank(const RankTrace& trace) {
    const RankProgram& program = *trace.program;
    std::vector<CallSpan> spans = CallSpans(trace);
    // A transfer is on stream 0 only without overlap, and is no pass.
    std::erase_if(spans, [&](const CallSpan& span) {
      return program.sections[program.schedule[span.call].section].name == "transfer";
    });
    calls_.all += std::ssize(spans);
    spans.resize(std::min(std::ssize(spans), slices_per_rank_));
    calls_.kept += std::ssize(spans);
    const int64_t room = slices_per_rank_ - std::ssize(spans);
    instructions_.all += std::ssize(trace.events);
    instructions_.kept += std::min(room, std::ssize(trace.events));

    AddNames(program, /*is_whole=*/room >= std::ssize(trace.events));
    for (const CallSpan& span : spans) AddCall(program, span);
    std::vector<int64_t> kept = KeptEvents(trace, room);
    for (const TraceEvent& event : trace.events) {
      if (kept[event.call]-- > 0) AddInstruction(trace, event);
    }
  }

 private:
  struct Count {
    int64_t all = 0;
    int64_t kept = 0;
  };

  std::string_view source() const { return options_.measured ? "measured" : "estimated"; }

  void NoteOmission(const Count& count, std::string_view what, std::string_view which) {
    if (count.kept == count.all) return;
    options_.omissions.push_back(absl::StrCat("to stay small, the trace leaves out ",
                                              count.all - count.kept, " of ", count.all, " ", what,
                                              " (", which, ")"));
  }

  void AddEvent(std::string_view phase, std::string_view name, int64_t rank, int thread,
                absl::FunctionRef<void()> write_rest) {
    json_.BreakLine();
    json_.Object([&] {
      json_.Field("ph", phase);
      json_.Field("name", name);
      json_.Field("pid", rank);
      json_.Field("tid", thread);
      write_rest();
    });
  }

  void AddNames(const RankProgram& program, bool is_whole) {
    auto add = [&](std::string_view kind, int thread, std::string_view key, const auto& value) {
      AddEvent("M", kind, program.rank, thread,
               [&] { json_.Key("args").Object([&] { json_.Field(key, value); }); });
    };
    add("process_name", kScheduleThread, "name", absl::StrCat("rank ", program.rank));
    add("process_labels", kScheduleThread, "labels",
        absl::StrCat(source(), is_whole ? "" : "; some instructions are left out"));
    add("process_sort_index", kScheduleThread, "sort_index", program.rank);
    add("thread_name", kScheduleThread, "name", "schedule");
    for (int stream = 0; stream < program.streams; ++stream) {
      add("thread_name", kScheduleThread + 1 + stream, "name",
          absl::StrCat("stream ", stream, stream == 0 ? " (compute)" : ""));
    }
  }

  // In microseconds. Both ends are rounded to nanoseconds, so that neighbours do not overlap.
  void AddTimes(double start, double finish) {
    const double first = std::round(start * 1e9);
    json_.Field("ts", first / 1e3);
    json_.Field("dur", (std::round(finish * 1e9) - first) / 1e3);
  }

  void AddCall(const RankProgram& program, const CallSpan& span) {
    const Call& call = program.schedule[span.call];
    AddEvent("X", program.sections[call.section].name, program.rank, kScheduleThread, [&] {
      json_.Field("cat", "call");
      AddTimes(span.start, span.finish);
      json_.Key("args").Object([&] { json_.Field("microbatch", call.microbatch); });
    });
  }

  void AddInstruction(const RankTrace& trace, const TraceEvent& event) {
    const RankProgram& program = *trace.program;
    const Call& call = program.schedule[event.call];
    const Instruction& instruction = trace.InstructionOf(event);
    const auto* collective = std::get_if<Collective>(&instruction.operation);
    const std::string name =
        absl::StrCat(OperationName(instruction, program.rank), instruction.name.empty() ? "" : " ",
                     Shortened(instruction.name));
    AddEvent("X", name, program.rank, kScheduleThread + 1 + instruction.stream, [&] {
      json_.Field("cat", collective != nullptr ? "communication" : "compute");
      AddTimes(event.start, event.finish);
      json_.Key("args").Object([&] {
        if (!instruction.module.empty()) json_.Field("module", Shortened(instruction.module));
        json_.Field("section", program.sections[call.section].name);
        json_.Field("microbatch", call.microbatch);
        if (!instruction.outputs.empty()) {
          json_.Field("shape", absl::StrJoin(instruction.outputs.front().shape, "x"));
        }
        if (collective != nullptr && !collective->group.empty()) {
          json_.Field("ranks", collective->group.size());
        }
      });
    });
  }

  PerfettoOptions options_;
  int64_t slices_per_rank_;
  JsonWriter json_;
  Count calls_;
  Count instructions_;
};

}  // namespace

PerfettoFile ToPerfetto(absl::Span<const RankTrace> traces, PerfettoOptions options) {
  TraceWriter writer(std::move(options), traces.size());
  return writer.Write([&] {
    for (const RankTrace& trace : traces) writer.AddRank(trace);
  });
}

absl::StatusOr<PerfettoFile> ToPerfetto(
    absl::Span<const int64_t> ranks, absl::FunctionRef<absl::StatusOr<RankTrace>(int64_t)> trace_of,
    PerfettoOptions options) {
  TraceWriter writer(std::move(options), ranks.size());
  absl::Status status;
  PerfettoFile file = writer.Write([&] {
    for (size_t i = 0; i < ranks.size() && status.ok(); ++i) {
      const absl::StatusOr<RankTrace> trace = trace_of(ranks[i]);
      status = trace.status();
      if (trace.ok()) writer.AddRank(*trace);
    }
  });
  ABSL_RETURN_IF_ERROR(status);
  return file;
}

}  // namespace apcc::plan
