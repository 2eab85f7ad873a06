// What `apcc --version` prints.
#ifndef APCC_COMMANDS_VERSION_H_
#define APCC_COMMANDS_VERSION_H_

#include <string>

namespace apcc::cli {

// The release, and the newest version of each format that it reads.
std::string VersionText();

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_VERSION_H_
