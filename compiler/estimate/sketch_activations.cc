#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <variant>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "compiler/estimate/memory_sketch.h"
#include "support/rounding.h"

namespace apcc {
namespace {

// Made in the forward or the backward pass, and of no parameter's size.
bool GrowsWithBatch(const HeldValue& value) {
  return value.made_in && value.made_in != StepPart::kUpdate && !value.tensor && !value.is_gradient;
}

void Scale(HeldValue& value, double factor) {
  value.bytes = std::llround(std::min(static_cast<double>(value.bytes) * factor, 0x1p56));
}

int64_t Elements(const HeldValue& value) { return value.bytes / ByteWidth(value.type); }

// The first step after the forward pass that reads an activation of it.
std::optional<int> FirstLateReader(const MemorySketch& sketch, size_t v) {
  const HeldValue& value = sketch.values[v];
  if (!GrowsWithBatch(value) || value.made_in != StepPart::kForward) return std::nullopt;
  for (const int reader : sketch.flow.values[v].readers) {
    const StepPart part = sketch.flow.steps[reader].use.part;
    if (part == StepPart::kRecomputed || part == StepPart::kBackward) return reader;
  }
  return std::nullopt;
}

// In f32 one value serves its own gradient and a product's. In 16 bits, its input is kept too.
bool IsKeptSoftmax(const MemorySketch& sketch, size_t v) {
  if (!FirstLateReader(sketch, v)) return false;
  const ValueFlow::Value& value = sketch.flow.values[v];
  auto fusion_at = [&](int step) {
    return std::get_if<plan::Fused>(&sketch.flow.steps[step].instruction->operation);
  };
  std::set<bool> late_readers_fuse;
  for (const int reader : value.readers) {
    if (sketch.flow.steps[reader].use.part != StepPart::kBackward) continue;
    late_readers_fuse.insert(fusion_at(reader) != nullptr);
  }
  const plan::Fused* writer = fusion_at(value.writers[0]);
  return writer != nullptr && writer->row_rank > 0 && late_readers_fuse.size() == 2;
}

// For each step, the block of the forward pass that it is in, or -1.
std::vector<int> BlocksByModule(const ValueFlow& flow) {
  absl::flat_hash_map<std::string_view, int> numbers;
  std::vector<int> blocks;
  blocks.reserve(flow.steps.size());
  for (const ValueFlow::Step& step : flow.steps) {
    const std::string_view block = BlockOf(step.instruction->module);
    const bool is_in_block = step.section_kind == proto::Section::FORWARD && !block.empty();
    blocks.push_back(is_in_block ? numbers.try_emplace(block, numbers.size()).first->second : -1);
  }
  return blocks;
}

// Where modules tell little, n kept values are cut into segments of about the root of n.
std::vector<int> FindBlocks(const MemorySketch& sketch) {
  std::vector<int> blocks = BlocksByModule(sketch.flow);
  std::vector<int> kept_by_step(blocks.size());
  int kept = 0;
  int in_blocks = 0;
  for (size_t v = 0; v < sketch.flow.values.size(); ++v) {
    if (!FirstLateReader(sketch, v)) continue;
    const int writer = sketch.flow.values[v].writers[0];
    ++kept_by_step[writer];
    ++kept;
    in_blocks += blocks[writer] >= 0 ? 1 : 0;
  }
  if (4 * in_blocks >= kept) return blocks;
  const int length = static_cast<int>(std::ceil(std::sqrt(kept)));
  int before = 0;
  for (size_t s = 0; s < blocks.size(); ++s) {
    blocks[s] = sketch.flow.steps[s].section_kind == proto::Section::FORWARD ? before / length : -1;
    before += kept_by_step[s];
  }
  return blocks;
}

}  // namespace

std::string_view BlockOf(std::string_view module) {
  std::string_view numbered;
  for (const std::string_view part : absl::StrSplit(module, '.', absl::SkipEmpty())) {
    const std::string_view path = module.substr(0, part.data() + part.size() - module.data());
    if (std::ranges::all_of(part, absl::ascii_isdigit)) return path;
    if (numbered.empty() && absl::ascii_isdigit(part.back())) numbered = path;
  }
  return numbered;
}

// Scores are the products of two activations that are larger than both, and what is made of them.
void SketchFusedAttention(MemorySketch& sketch) {
  if (sketch.wanted.fused_attention == sketch.facts.savings.fused_attention) return;
  std::vector<HeldValue>& values = sketch.values;
  std::vector<bool> is_scores(values.size());
  for (const ValueFlow::Step& step : sketch.flow.steps) {
    const bool multiplies = std::holds_alternative<plan::MatMul>(step.instruction->operation);
    const auto& reads = step.use.reads;
    for (const int written : step.use.writes) {
      const int64_t elements = Elements(values[written]);
      auto is_smaller_activation = [&](size_t input) {
        return GrowsWithBatch(values[reads[input]]) &&
               ElementCount(step.instruction->inputs[input].shape) < elements;
      };
      is_scores[written] =
          GrowsWithBatch(values[written]) &&
          (multiplies ? is_smaller_activation(0) && is_smaller_activation(1)
                      : std::ranges::any_of(reads, [&](int read) {
                          return is_scores[read] && Elements(values[read]) == elements;
                        }));
    }
  }
  for (size_t v = 0; v < values.size(); ++v) {
    if (is_scores[v]) values[v].bytes = 0;
  }
}

// Of what the backward pass reads, all that the axis does not split yet is split.
void SketchSequenceParallel(MemorySketch& sketch) {
  if (sketch.wanted.sequence_parallel == sketch.facts.savings.sequence_parallel) return;
  const proto::Plan& plan = sketch.plan.message();
  // By node: over how many more ranks its results could be split.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, int64_t> ranks;
  for (const proto::ValueLayout& layout : plan.values()) {
    const Sharding& sharding = sketch.plan.shardings()[layout.sharding()];
    const std::optional<int> axis = sharding.mesh.FindAxis(sketch.facts.tensor_axis);
    if (!axis || !sharding.mesh.Contains(sketch.program.rank)) continue;
    const AxisRef whole = sharding.mesh.WholeAxis(*axis);
    const proto::Origin& origin = plan.origins(layout.origin());
    ranks[{origin.name(), origin.module()}] =
        AnyOverlap(sharding.SplitAxes(), {whole}) ? 1 : whole.size;
  }
  for (size_t v = 0; v < sketch.flow.values.size(); ++v) {
    HeldValue& value = sketch.values[v];
    const auto found = ranks.find({value.name, value.module});
    if (found != ranks.end() && FirstLateReader(sketch, v)) value.bytes /= found->second;
  }
}

// A block's values die in the forward pass, and are there again when its backward pass begins.
void SketchRecompute(MemorySketch& sketch) {
  if (sketch.wanted.full_recompute == sketch.facts.savings.full_recompute) return;
  const ValueFlow& flow = sketch.flow;
  struct Block {
    std::vector<size_t> kept;
    std::optional<int> backward_begin;
    // The largest value that it takes from another block.
    std::optional<HeldValue> input;
  };
  const std::vector<int> block_of_step = FindBlocks(sketch);
  std::map<int, Block> blocks;
  for (size_t v = 0; v < flow.values.size(); ++v) {
    const HeldValue& value = sketch.values[v];
    if (!GrowsWithBatch(value)) continue;
    const int own = block_of_step[flow.values[v].writers[0]];
    if (own < 0) continue;
    std::set<int> other_blocks;
    for (const int reader : flow.values[v].readers) other_blocks.insert(block_of_step[reader]);
    other_blocks.erase(own);
    other_blocks.erase(-1);
    // A mask or a table that all blocks share stays.
    if (other_blocks.size() > 1) continue;
    if (const std::optional<int> reader = FirstLateReader(sketch, v)) {
      Block& block = blocks[own];
      block.kept.push_back(v);
      block.backward_begin = std::min(block.backward_begin.value_or(*reader), *reader);
    }
    for (const int other : other_blocks) {
      std::optional<HeldValue>& input = blocks[other].input;
      if (!input || input->bytes < value.bytes) input = value;
    }
  }
  for (auto& [number, block] : blocks) {
    if (!block.backward_begin) continue;
    if (block.input && block.input->repeats == sketch.values[block.kept[0]].repeats) {
      block.input->last = std::max(block.input->first, flow.steps[*block.backward_begin].at);
      sketch.values.push_back(*std::move(block.input));
    }
    for (const size_t v : block.kept) {
      HeldValue again = sketch.values[v];
      again.first = std::min(flow.steps[*block.backward_begin].at, again.last);
      again.made_in = StepPart::kRecomputed;
      sketch.values[v].last = sketch.values[v].first;
      sketch.values.push_back(std::move(again));
    }
  }
}

void SketchPrecision(MemorySketch& sketch) {
  if (sketch.wanted.half_precision == sketch.facts.savings.half_precision) return;
  for (size_t v = 0; v < sketch.values.size(); ++v) {
    HeldValue& value = sketch.values[v];
    const bool stays = v < sketch.flow.values.size() && IsKeptSoftmax(sketch, v);
    if (GrowsWithBatch(value) && value.type == proto::F32 && !stays) value.bytes /= 2;
  }
}

// Smaller micro-batches save less in a pipeline, where more of them may be in flight.
void SketchMicrobatches(MemorySketch& sketch) {
  const Savings& now = sketch.facts.savings;
  const int64_t pieces = sketch.wanted.microbatches / now.microbatches;
  const int64_t rows = DivideUp(sketch.facts.rows, pieces);
  const double size = static_cast<double>(rows) / static_cast<double>(sketch.facts.rows);
  const int64_t stages_to_come = sketch.plan.message().stages_size() - sketch.program.stage;
  auto in_flight = [&](const Savings& savings) {
    return static_cast<double>(savings.gpipe ? savings.microbatches
                                             : std::min(savings.microbatches, stages_to_come));
  };
  for (HeldValue& value : sketch.values) {
    if (!GrowsWithBatch(value)) continue;
    const bool is_kept = value.made_in == StepPart::kForward && value.first.call != value.last.call;
    // What is made once for the whole batch stays.
    if (now.microbatches > 1 && !value.repeats) continue;
    Scale(value, is_kept ? size * in_flight(sketch.wanted) / in_flight(now) : size);
  }
}

}  // namespace apcc
