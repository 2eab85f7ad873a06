// Which modules of a profile are shown, and in what order.
#ifndef APCC_COMPILER_PROFILE_OUTLINE_H_
#define APCC_COMPILER_PROFILE_OUTLINE_H_

#include <cstdint>
#include <vector>

#include "compiler/profile/profile.h"

namespace apcc::profile {

struct OutlineEntry {
  enum class Kind : uint8_t {
    // One module, or several numbered neighbours that are alike.
    kModules,
    // What these modules do themselves, beside calling their children.
    kOwnOps,
    // The children that `top` leaves out.
    kOthers,
  };

  Kind kind = Kind::kModules;
  int depth = 0;
  // The first is the one to name.
  std::vector<int> modules;
  // How many neighbours it stands for, such as the 12 layers h.0 to h.11.
  int repeats = 1;
  // How often the model has what `costs` describes, counting the repeats of what holds it.
  int instances = 1;
  // For one of the repeats: the first one's counts, and their mean times. For kOthers, sums.
  Costs costs;
  int64_t parameter_count = 0;
};

// Parents come before their children, and the root first. With `fold`, layers that are alike share
// their entries.
std::vector<OutlineEntry> Outline(const Profile& profile, const ProfileOptions& options, bool fold);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_OUTLINE_H_
