// A profile as tables for people, and as one JSON object. docs/profile.md describes both.
#ifndef APCC_COMPILER_PROFILE_PROFILE_OUTPUT_H_
#define APCC_COMPILER_PROFILE_PROFILE_OUTPUT_H_

#include <string>

#include "compiler/profile/profile.h"

namespace apcc::profile {

// With `fold`, layers that are alike share their lines of the tree.
std::string ProfileText(const Profile& profile, const ProfileOptions& options, bool fold = true);
std::string ProfileJson(const Profile& profile, const ProfileOptions& options);

}  // namespace apcc::profile

#endif  // APCC_COMPILER_PROFILE_PROFILE_OUTPUT_H_
