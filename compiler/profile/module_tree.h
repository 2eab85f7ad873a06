// A model's modules, and what each costs.
//
//   ModuleTree tree;
//   tree[tree.Add("h.0.mlp")].own.forward.macs = 100;
//   tree.AddUp();  // Now "h.0", "h" and the root have these MACs in their totals too.
#ifndef APCC_COMPILER_PROFILE_MODULE_TREE_H_
#define APCC_COMPILER_PROFILE_MODULE_TREE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace apcc::profile {

struct Work {
  // Of matmuls, convolutions and attention.
  double macs = 0;
  double other_flops = 0;

  double flops() const { return 2 * macs + other_flops; }
  Work& operator+=(const Work& more);
  bool operator==(const Work&) const = default;
};

// Seconds in one step, on the slowest rank of each stage.
struct Times {
  // Of kernels. Recomputation is part of the backward pass.
  double forward = 0;
  double backward = 0;
  double update = 0;
  // Of collectives, while no kernel hides them.
  double communication = 0;

  double kernels() const { return forward + backward + update; }
  double total() const { return kernels() + communication; }
  Times& operator+=(const Times& more);
};

// Work and activations are those of the one-device model on the whole batch.
struct Costs {
  Work forward;
  Work backward;
  int64_t activation_bytes = 0;
  Times estimated;
  // Without communication, which a measurement cannot tell from waiting.
  Times measured;
  // The measured forward and backward kernels of all ranks together.
  double measured_rank_seconds = 0;

  Costs& operator+=(const Costs& more);
};

struct Parameter {
  std::string name;
  int64_t elements = 0;
  bool trained = false;
  // As it is stored, as in "[768, 3072{tp}]". Empty if the plan does not hold it.
  std::string layout;
  // A tied parameter has several.
  std::vector<int> modules;
};

struct Module {
  // As in "transformer.h.0". The root's is empty.
  std::string path;
  // As in "Linear". Empty if the model does not say.
  std::string class_name;
  int parent = -1;
  int depth = 0;
  // In the order in which they were added.
  std::vector<int> children;
  // Its own, in ModuleTree::parameters().
  std::vector<int> parameters;
  Costs own;
  // It is then in no total.
  bool ignored = false;

  // Set by AddUp: with all that the module holds. A tied parameter counts once.
  Costs total;
  int64_t parameter_count = 0;
  int64_t trained_count = 0;

  // The last part of the path.
  std::string_view name() const;
};

// A module is known by its index, which is larger than its parent's.
class ModuleTree {
 public:
  static constexpr int kRoot = 0;

  ModuleTree();

  // Adds the module and those that hold it, unless they are there.
  int Add(std::string_view path);
  std::optional<int> Find(std::string_view path) const;
  // The module, or else the innermost that would hold it.
  int FindNearest(std::string_view path) const;
  // A parameter goes to the modules that its `names` say. If the names say nothing of this tree, as
  // those that an exporter made up, it goes to its `readers`.
  void AddParameter(Parameter parameter, const std::vector<std::string>& names,
                    const std::vector<int>& readers);
  // Ignores all that the module holds too.
  void Ignore(int module);
  void AddUp();

  int size() const { return static_cast<int>(modules_.size()); }
  Module& operator[](int module) { return modules_[module]; }
  const Module& operator[](int module) const { return modules_[module]; }
  const std::vector<Parameter>& parameters() const { return parameters_; }

 private:
  std::vector<Module> modules_;
  absl::flat_hash_map<std::string, int> by_path_;
  std::vector<Parameter> parameters_;
};

// In a model without module paths, a node stands for a module, and its slashes nest as dots do.
std::string PathOfNodeName(std::string_view name);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_MODULE_TREE_H_
