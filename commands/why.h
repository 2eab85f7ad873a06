// `show --why`: from a value's layout back to the annotations that caused it.
#ifndef APCC_COMMANDS_WHY_H_
#define APCC_COMMANDS_WHY_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/plan/plan.h"

namespace apcc::cli {

struct Why {
  struct Node {
    std::string name;
    std::string module;
  };

  // A value that handed an axis on, and the node that joins it to the value that took it.
  struct Link {
    std::string name;
    std::string layout;
    Node through;
  };

  struct Axis {
    std::string name;
    std::string annotation;
    // Nearest first, and the annotated value last. Empty if the value's own annotation is the
    // cause.
    std::vector<Link> chain;
    // How many links a long chain leaves out, from its very middle.
    int64_t omitted = 0;
  };

  std::string name;
  std::string layout;
  // The one that gives the value.
  Node node;
  // The value's own, if it has one.
  std::string annotation;
  // Those that split the value.
  std::vector<Axis> axes;
};

// An answer for each value that has a name that matches, in program order. Fails if there is none.
absl::StatusOr<std::vector<Why>> AskWhy(const plan::Plan& plan, std::string_view pattern);

// Of many answers, only the first.
std::string WhyText(const std::vector<Why>& answers);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_WHY_H_
