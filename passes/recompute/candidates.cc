#include "passes/recompute/candidates.h"

#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "passes/blocks/module_blocks.h"
#include "passes/recompute/attention_scores.h"
#include "passes/recompute/reset_points.h"
#include "passes/support/block_order.h"
#include "support/names/names.h"

namespace apcc {
namespace {

struct Setting {
  proto::Recompute mode = proto::RECOMPUTE_NONE;
  // The module that the job makes a block, if any.
  std::string_view block;
};

Setting FindSetting(const proto::Job& job, std::string_view path) {
  for (const proto::ModuleSettings& settings : llvm::reverse(job.modules())) {
    if (!settings.has_recompute()) continue;
    for (std::string_view module : EnclosingModules(path)) {
      if (!MatchesGlob(settings.pattern(), module)) continue;
      return {settings.recompute(), settings.recompute() == proto::RECOMPUTE_FULL ? module : ""};
    }
  }
  return {job.recompute()};
}

class Finder {
 public:
  Finder(ProgramOp program, const ForwardPass& forward, const proto::Job& job)
      : program_(program), forward_(forward), graph_(forward.graph()) {
    for (const LayerNode& node : graph_.nodes()) {
      if (!settings_.contains(node.module)) settings_[node.module] = FindSetting(job, node.module);
    }
  }

  Candidates Find() const {
    Blocks found = FindBlocks(graph_);
    if (found.source == Blocks::Source::kProducts) found.blocks = Merged(found.blocks);
    Candidates candidates{found.source};
    auto add = [&](const LayerBlock& block, proto::Recompute mode, bool named) {
      Candidate candidate = PartOf(block, mode, named);
      if (!candidate.ops.empty()) candidates.blocks.push_back(std::move(candidate));
    };
    for (const LayerBlock& block : found.blocks) {
      add(block, proto::RECOMPUTE_FULL, /*named=*/false);
      add(block, proto::RECOMPUTE_AUTO, /*named=*/false);
    }
    if (candidates.blocks.empty()) candidates.source = Blocks::Source::kModules;
    for (const LayerBlock& block :
         FindCalls(graph_, [&](std::string_view path) { return settings_.at(path).block; })) {
      add(block, proto::RECOMPUTE_FULL, /*named=*/true);
    }
    llvm::stable_sort(candidates.blocks, [&](const Candidate& a, const Candidate& b) {
      return forward_.PlaceOf(a.ops.front()) < forward_.PlaceOf(b.ops.front());
    });

    for (SmallVector<Operation*>& ops : FindAttentionScores(forward_)) {
      const std::string module = SourceNameOf(ops.front()->getLoc()).module;
      const proto::Recompute mode = settings_.at(module).mode;
      if (mode == proto::RECOMPUTE_NONE) continue;
      const int mesh = MeshOf(ops.front());
      candidates.attentions.push_back(
          {module, std::move(ops), mode == proto::RECOMPUTE_AUTO, mesh});
    }
    return candidates;
  }

 private:
  int MeshOf(Operation* op) const {
    const Sharding* sharding = FindSharding(TypeOf(op->getResult(0)));
    const mlir::ArrayAttr meshes = ProgramOp(program_).getMeshesAttr();
    if (sharding == nullptr || !meshes) return 0;
    for (auto [index, mesh] : llvm::enumerate(meshes.getAsRange<MeshAttr>())) {
      if (mesh.getMesh() == sharding->mesh) return static_cast<int>(index);
    }
    return 0;
  }

  int64_t KeptBytes(int node) const {
    const bool kept = AnyReader(forward_.OpOf(node)->getResult(0),
                                [&](Operation* reader) { return !forward_.Contains(reader); });
    return kept ? graph_.nodes()[node].bytes : 0;
  }

  // Single layers have little inside to drop, so they are joined between reset points.
  std::vector<LayerBlock> Merged(const std::vector<LayerBlock>& layers) const {
    std::vector<int64_t> activations;
    std::vector<int64_t> inputs;
    for (const LayerBlock& layer : layers) {
      inputs.push_back(graph_.BytesAcross(layer.begin));
      int64_t& bytes = activations.emplace_back();
      for (int node = layer.begin; node < layer.end; ++node) bytes += KeptBytes(node);
    }
    const ResetPoints placed = PlaceBestResetPoints(activations, inputs);
    std::vector<LayerBlock> merged;
    for (int i = 0; i < std::ssize(layers); ++i) {
      if (i == 0 || std::ranges::binary_search(placed.points, i)) merged.push_back(layers[i]);
      merged.back().end = layers[i].end;
    }
    // The backward pass begins with the last, so dropping that would lower no peak.
    if (!merged.empty()) merged.pop_back();
    return merged;
  }

  // The ops of the block that have this setting. What is no node goes with the next one, but a
  // reshard before the first or after the last serves another block just as well, and stays out.
  Candidate PartOf(const LayerBlock& block, proto::Recompute mode, bool named) const {
    Candidate part{.name = block.name, .optional = mode == proto::RECOMPUTE_AUTO};
    SmallVector<Operation*> waiting;
    bool inside = false;
    int place = block.begin == 0 ? 0 : forward_.PlaceOf(forward_.OpOf(block.begin - 1)) + 1;
    for (int node = block.begin; node < block.end; ++node) {
      Operation* op = forward_.OpOf(node);
      while (forward_.ops()[place] != op) waiting.push_back(forward_.ops()[place++]);
      ++place;
      if (graph_.nodes()[node].kind == LayerNode::Kind::kTransfer) {
        if (inside) waiting.push_back(op);
        continue;
      }
      const Setting& setting = settings_.at(graph_.nodes()[node].module);
      inside = setting.mode == mode && setting.block.empty() != named;
      if (inside) {
        part.ops.append(waiting);
        part.ops.push_back(op);
        part.activation_bytes += KeptBytes(node);
      }
      waiting.clear();
    }
    if (!part.ops.empty()) part.mesh = MeshOf(part.ops.back());
    return part;
  }

  ProgramOp program_;
  const ForwardPass& forward_;
  const LayerGraph& graph_;
  // By module path.
  absl::flat_hash_map<std::string_view, Setting> settings_;
};

}  // namespace

Candidates FindCandidates(ProgramOp program, const ForwardPass& forward, const proto::Job& job) {
  return Finder(program, forward, job).Find();
}

}  // namespace apcc
