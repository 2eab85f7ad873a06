#include "compiler/profile/memory_trace.h"

#include <algorithm>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status_macros.h"
#include "compiler/estimate/live_bytes.h"
#include "compiler/profile/row_spans.h"
#include "compiler/profile/trace_summary.h"

namespace apcc::profile {
namespace {

using Pass = MemoryTrace::Pass;
using Row = MemoryTrace::Row;

std::optional<Pass> PassOf(const proto::Section& section) {
  if (section.kind() == proto::Section::FORWARD) return Pass::kForward;
  if (section.kind() == proto::Section::BACKWARD) return Pass::kBackward;
  if (section.kind() == proto::Section::WEIGHT_GRADIENT) return Pass::kWeightGradient;
  return std::nullopt;
}

class Tracer {
 public:
  Tracer(const TracedModel& model, const plan::RankProgram& program)
      : model_(model),
        program_(program),
        stage_(model.plan.message().stages(program.stage)),
        held_(HeldValues::Of(model.plan, program)),
        live_(program, held_.values),
        stored_bytes_(model.facts.parameters.size()),
        readers_(model.facts.parameters.size()),
        counted_(held_.values.size()) {
    FindParameters();
    FindOrigins();
  }

  MemoryTrace Trace() {
    MemoryTrace trace{.rank = program_.rank,
                      .microbatch = FullestMicrobatch(),
                      .peak_bytes = live_.At(live_.Peak()).Total(),
                      .arena_bytes = program_.arena_bytes};
    for (int call = 0; call < std::ssize(program_.schedule); ++call) {
      const std::optional<Pass> pass = PassOf(SectionOf(call));
      if (!pass || program_.schedule[call].microbatch != trace.microbatch) continue;
      for (const Row& row : RowsOf(call, *pass)) {
        if (!model_.tree[row.module].ignored) trace.rows.push_back(row);
      }
    }
    std::vector<bool> is_read(stored_bytes_.size());
    for (const Row& row : trace.rows) {
      for (const int parameter : model_.calls[row.call].parameters) {
        if (!is_read[parameter]) trace.parameter_bytes += stored_bytes_[parameter];
        is_read[parameter] = true;
      }
    }
    return trace;
  }

 private:
  // The rows of one call of the schedule.
  struct Part {
    int call = 0;
    Pass pass = Pass::kForward;
    std::vector<Row> rows;
    // By module call.
    std::vector<int> row_of;
    // As CutIntoRows gives them.
    std::vector<int> cuts;
  };

  const proto::Section& SectionOf(int call) const {
    return stage_.sections(program_.schedule[call].section);
  }
  const HeldValues::Use& UseOf(int call, int instruction) const {
    return held_.uses[program_.schedule[call].section][instruction];
  }

  void FindParameters() {
    for (int p = 0; p < std::ssize(model_.facts.parameters); ++p) {
      parameters_[model_.facts.parameters[p].names[0]] = p;
    }
    for (int c = 0; c < std::ssize(model_.calls); ++c) {
      for (const int parameter : model_.calls[c].parameters) readers_[parameter].push_back(c);
    }
    for (const proto::Tensor& tensor : model_.plan.message().tensors()) {
      const Sharding& layout = model_.plan.shardings()[tensor.sharding()];
      if (tensor.role() != proto::Tensor::PARAMETER || !layout.mesh.Contains(program_.rank) ||
          !parameters_.contains(tensor.name())) {
        continue;
      }
      stored_bytes_[parameters_.at(tensor.name())] =
          ElementCount(layout.LocalShape(layout.mesh.CoordinatesOf(program_.rank))) *
          ByteWidth(tensor.type());
    }
  }

  void FindOrigins() {
    std::vector<int> call_of_node(model_.facts.nodes.size(), -1);
    for (int c = 0; c < std::ssize(model_.calls); ++c) {
      for (const int node : model_.calls[c].nodes) call_of_node[node] = c;
    }
    for (const int node : NodesOfOrigins(model_.plan.message(), model_.facts)) {
      call_of_origin_.push_back(node < 0 ? -1 : call_of_node[node]);
    }
  }

  int FullestMicrobatch() const {
    int fullest = 0;
    int64_t most = -1;
    for (int call = 0; call < std::ssize(program_.schedule); ++call) {
      const int64_t bytes = PassOf(SectionOf(call)) ? live_.At(live_.PeakOf(call)).Total() : -1;
      if (bytes <= most) continue;
      most = bytes;
      fullest = program_.schedule[call].microbatch;
    }
    return fullest;
  }

  // Only a stage with a section for each of its meshes says which one a section is for.
  bool Runs(const proto::Section& section, const ModuleCall& call) const {
    const Mesh& mesh = model_.layouts.MeshOf(model_.facts.nodes[call.nodes.back()].gives[0]);
    const auto forward_sections =
        std::ranges::count(stage_.sections(), proto::Section::FORWARD, &proto::Section::kind);
    return forward_sections > 1 ? mesh == model_.plan.meshes()[section.mesh()]
                                : mesh.Contains(program_.rank);
  }

  bool TakesPart(Pass pass, const ModuleCall& call) const {
    auto has_gradient = [&](int value) { return model_.facts.values[value].has_gradient; };
    auto is_trained = [&](int parameter) { return model_.facts.parameters[parameter].trained; };
    if (pass == Pass::kBackward) return std::ranges::any_of(call.results, has_gradient);
    return pass == Pass::kForward || std::ranges::any_of(call.parameters, is_trained);
  }

  Row RowOf(Pass pass, int index) const {
    const ModuleCall& call = model_.calls[index];
    Row row{.pass = pass, .call = index, .module = call.module, .is_leaf = call.is_leaf};
    for (const int parameter : call.parameters) row.parameter_bytes += stored_bytes_[parameter];
    for (const int value : pass == Pass::kForward ? call.results : call.operands) {
      const bool has_gradient = model_.facts.values[value].has_gradient;
      if (pass == Pass::kForward || (pass == Pass::kBackward && has_gradient)) {
        row.produced_bytes += model_.layouts.LocalBytes(value, program_.rank);
      }
    }
    return row;
  }

  std::vector<Row> RowsOf(int call, Pass pass) {
    const int count = static_cast<int>(model_.calls.size());
    Part part{.call = call, .pass = pass, .row_of = std::vector(count, kNoRow)};
    for (int i = 0; i < count; ++i) {
      const int c = pass == Pass::kForward ? i : count - 1 - i;
      if (!TakesPart(pass, model_.calls[c]) || !Runs(SectionOf(call), model_.calls[c])) continue;
      part.row_of[c] = static_cast<int>(part.rows.size());
      part.rows.push_back(RowOf(pass, c));
    }
    if (part.rows.empty()) return {};
    std::vector<int> owners;
    owners.reserve(SectionOf(call).instructions_size());
    for (int i = 0; i < SectionOf(call).instructions_size(); ++i)
      owners.push_back(OwnerOf(part, i));
    part.cuts = CutIntoRows(owners, static_cast<int>(part.rows.size()));
    AddBytesInUse(part);
    AddGathers(part);
    return std::move(part.rows);
  }

  int OwnerOf(const Part& part, int index) const {
    const proto::Instruction& instruction = SectionOf(part.call).instructions(index);
    if (instruction.has_wait() || instruction.recomputed()) return kNoRow;
    const int call = call_of_origin_[instruction.origin()];
    return call < 0 ? kNoRow : part.row_of[call];
  }

  void AddBytesInUse(Part& part) const {
    const int section = program_.schedule[part.call].section;
    // By instruction: all that begins to be live there, and the part of it that counts as
    // allocated.
    std::vector<int64_t> born(SectionOf(part.call).instructions_size() + 1);
    std::vector<int64_t> allocated(born.size());
    for (const HeldValue& value : held_.values) {
      const bool is_here = value.repeats ? program_.schedule[value.first.call].section == section
                                         : value.first.call == part.call;
      if (!value.made_in || value.in_place || !is_here) continue;
      born[value.first.instruction] += value.bytes;
      if (value.kind != MemoryKind::kGatheredWeights)
        allocated[value.first.instruction] += value.bytes;
    }
    auto before = [&](int i) { return live_.At({part.call, i}).Total() - born[i]; };
    for (size_t r = 0; r < part.rows.size(); ++r) {
      Row& row = part.rows[r];
      row.before_bytes = row.peak_bytes = before(part.cuts[r]);
      row.after_bytes = before(part.cuts[r + 1]);
      if (part.cuts[r] == part.cuts[r + 1]) {
        const int at = part.cuts[r];
        row.gathered_live_bytes =
            live_.At({part.call, at})[MemoryKind::kGatheredWeights] - (born[at] - allocated[at]);
      }
      for (int i = part.cuts[r]; i < part.cuts[r + 1]; ++i) {
        const MemoryBytes bytes = live_.At({part.call, i});
        row.allocated_bytes += allocated[i];
        row.peak_bytes = std::max(row.peak_bytes, bytes.Total());
        row.gathered_live_bytes =
            std::max(row.gathered_live_bytes, bytes[MemoryKind::kGatheredWeights]);
      }
    }
  }

  // A gathered weight counts where a kernel first computes with it, however early it came.
  void AddGathers(Part& part) {
    for (int r = 0; r < std::ssize(part.rows); ++r) {
      for (int i = part.cuts[r]; i < part.cuts[r + 1]; ++i) {
        const HeldValues::Use& use = UseOf(part.call, i);
        for (const int read : use.reads) {
          const HeldValue& weight = held_.values[read];
          if (weight.kind != MemoryKind::kGatheredWeights || counted_[read]) continue;
          const bool only_copies = std::ranges::any_of(use.writes, [&](int written) {
            return held_.values[written].tensor == weight.tensor &&
                   !held_.values[written].is_gradient;
          });
          if (only_copies) continue;
          counted_[read] = true;
          part.rows[NearestReader(part, weight.name, r)].gathered_bytes += weight.bytes;
        }
      }
    }
  }

  // Fusion and recomputation read a weight in another row than its module's.
  int NearestReader(const Part& part, std::string_view parameter, int row) const {
    const auto found = parameters_.find(parameter);
    if (found == parameters_.end()) return row;
    int nearest = kNoRow;
    for (const int call : readers_[found->second]) {
      const int other = part.row_of[call];
      if (other == kNoRow) continue;
      if (nearest == kNoRow || std::abs(other - row) < std::abs(nearest - row)) nearest = other;
    }
    return nearest == kNoRow ? row : nearest;
  }

  const TracedModel& model_;
  const plan::RankProgram& program_;
  const proto::Stage& stage_;
  HeldValues held_;
  LiveBytes live_;
  absl::flat_hash_map<std::string_view, int> parameters_;
  // By parameter: this rank's shard, and the module calls that read it.
  std::vector<int64_t> stored_bytes_;
  std::vector<std::vector<int>> readers_;
  // A module call, or -1.
  std::vector<int> call_of_origin_;
  // By held value: whether a row has it as gathered.
  std::vector<bool> counted_;
};

}  // namespace

absl::StatusOr<MemoryTrace> TraceMemory(const TracedModel& model, int64_t rank, int top_producers) {
  ABSL_ASSIGN_OR_RETURN(const plan::RankProgram program, model.plan.Specialize(rank));
  MemoryTrace trace = Tracer(model, program).Trace();
  Summarize(model, top_producers, trace);
  return trace;
}

}  // namespace apcc::profile
