#include "passes/recompute/segments.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "passes/recompute/candidates.h"
#include "passes/recompute/reset_points.h"
#include "support/names/names.h"

namespace apcc {
namespace {

// The three numbers of a RecomputeAmount, for each mesh in turn.
constexpr llvm::StringLiteral kChoiceAttr = "apcc.recompute";

size_t MeshCount(ProgramOp program) {
  return program.getMeshesAttr() ? program.getMeshesAttr().size() : 1;
}

RecomputeChoice TakeChoice(ProgramOp program) {
  RecomputeChoice choice;
  if (auto attribute = llvm::dyn_cast_if_present<mlir::DenseI32ArrayAttr>(
          program->removeDiscardableAttr(kChoiceAttr))) {
    for (ArrayRef<int> rest = attribute; rest.size() >= 3; rest = rest.drop_front(3)) {
      choice.push_back({rest[0], rest[1], rest[2]});
    }
  }
  choice.resize(MeshCount(program));
  return choice;
}

// Leaves those that the job demands, and on each mesh the first `count` of the others.
void Take(std::vector<Candidate>& candidates, RecomputeChoice choice,
          int RecomputeAmount::* count) {
  std::vector<Candidate> taken;
  for (Candidate& candidate : candidates) {
    if (candidate.optional && (choice[candidate.mesh].*count)-- <= 0) continue;
    taken.push_back(std::move(candidate));
  }
  candidates = std::move(taken);
}

// The segment of each block, by the index of the block that begins it.
std::vector<int> Merge(const std::vector<Candidate>& blocks, const RecomputeChoice& choice) {
  std::vector<int> segments;
  std::vector<std::vector<int>> mergeable(choice.size());
  for (const auto& [index, block] : llvm::enumerate(blocks)) {
    segments.push_back(static_cast<int>(index));
    if (block.optional && choice[block.mesh].segments > 0) {
      mergeable[block.mesh].push_back(segments.back());
    }
  }
  for (const auto& [amount, members] : llvm::zip(choice, mergeable)) {
    std::vector<int64_t> activations;
    activations.reserve(members.size());
    for (int member : members) activations.push_back(blocks[member].activation_bytes);
    const ResetPoints placed = PlaceResetPoints(activations, amount.segments - 1);
    for (int i = 1; i < std::ssize(members); ++i) {
      if (!std::ranges::binary_search(placed.points, i)) {
        segments[members[i]] = segments[members[i - 1]];
      }
    }
  }
  return segments;
}

std::string Counted(size_t count, size_t total, std::string_view noun) {
  return absl::StrCat(count, count == total ? "" : absl::StrCat(" of ", total), " ", noun,
                      total == 1 ? "" : "s");
}

std::string DescribeBlocks(const Candidates& taken, size_t total, size_t segments) {
  const std::vector<Candidate>& blocks = taken.blocks;
  std::string text = Counted(blocks.size(), total, "block");
  switch (taken.source) {
    case Blocks::Source::kModules:
      absl::StrAppend(&text, " (", Quoted(blocks.front().name),
                      blocks.size() > 1 ? " to " + Quoted(blocks.back().name) : "", ")");
      break;
    case Blocks::Source::kRepetition:
      text += " (found by repetition)";
      break;
    case Blocks::Source::kProducts:
      text += " (cut at reset points, as nothing repeats)";
      break;
  }
  if (segments < blocks.size()) text += ", merged into " + Counted(segments, segments, "segment");
  return text;
}

}  // namespace

bool AsksFor(const proto::Job& job, proto::Recompute mode) {
  return job.recompute() == mode || llvm::any_of(job.modules(), [&](const auto& settings) {
           return settings.has_recompute() && settings.recompute() == mode;
         });
}

RecomputeChoice MostRecomputation(ProgramOp program, const proto::Job& job) {
  const Candidates candidates = FindCandidates(program, ForwardPass(program), job);
  RecomputeChoice most(MeshCount(program));
  for (const Candidate& block : candidates.blocks) most[block.mesh].blocks += block.optional;
  for (const Candidate& each : candidates.attentions) most[each.mesh].attentions += each.optional;
  return most;
}

void SetRecomputeChoice(ProgramOp program, const RecomputeChoice& choice) {
  SmallVector<int> numbers;
  for (const auto& [attentions, blocks, segments] : choice) {
    numbers.append({attentions, blocks, segments});
  }
  program->setDiscardableAttr(kChoiceAttr,
                              mlir::DenseI32ArrayAttr::get(program.getContext(), numbers));
}

Segments ChooseSegments(ProgramOp program, const ForwardPass& forward, const proto::Job& job) {
  const RecomputeChoice choice = TakeChoice(program);
  Candidates candidates = FindCandidates(program, forward, job);
  const size_t all_blocks = candidates.blocks.size();
  const size_t all_attentions = candidates.attentions.size();
  Take(candidates.blocks, choice, &RecomputeAmount::blocks);
  Take(candidates.attentions, choice, &RecomputeAmount::attentions);

  std::vector<int> of_op(forward.ops().size(), kNoSegment);
  auto assign = [&](const Candidate& candidate, int segment) {
    for (Operation* op : candidate.ops) of_op[forward.PlaceOf(op)] = segment;
  };
  const std::vector<int> merged = Merge(candidates.blocks, choice);
  size_t segments = 0;
  for (int i = 0; i < std::ssize(merged); ++i) {
    assign(candidates.blocks[i], merged[i]);
    segments += merged[i] == i;
  }
  size_t attentions = 0;
  for (const Candidate& attention : candidates.attentions) {
    if (of_op[forward.PlaceOf(attention.ops.front())] != kNoSegment) continue;
    assign(attention, static_cast<int>(merged.size() + attentions++));
  }

  std::vector<std::string> parts;
  if (segments > 0) parts.push_back(DescribeBlocks(candidates, all_blocks, segments));
  if (attentions > 0) {
    parts.push_back("the scores of " + Counted(attentions, all_attentions, "attention"));
  }
  return {std::move(of_op), absl::StrJoin(parts, ", and ")};
}

}  // namespace apcc
