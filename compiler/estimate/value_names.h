// What people read for a value of a step.
#ifndef APCC_COMPILER_ESTIMATE_VALUE_NAMES_H_
#define APCC_COMPILER_ESTIMATE_VALUE_NAMES_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/estimate/held_values.h"
#include "support/names/name_family.h"

namespace apcc {

// The plan must outlive it.
class ValueNames {
 public:
  explicit ValueNames(const proto::Plan& plan);

  // A tensor's name, "NAME:gradient" for a parameter's gradient, and the model's name for the
  // result of a node. What the backward pass makes for a node has that name too, and then
  // ":backward".
  std::string Of(const HeldValue& value) const;

 private:
  // By the name and the module of a node.
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, std::string_view> results_;
};

// Values of repeated layers, which share a row of a table.
class ValueFamily {
 public:
  using Key = std::pair<NameFamily::Key, NameFamily::Key>;
  static Key KeyOf(std::string_view name, std::string_view module);

  void Add(std::string_view name, std::string_view module);
  std::string Name() const;
  std::string Module() const { return modules_.Text(); }

 private:
  NameFamily stems_;
  NameFamily modules_;
  std::string first_;
  bool has_other_names_ = false;
  bool has_counters_ = false;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_VALUE_NAMES_H_
