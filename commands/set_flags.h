// Gives flags their values, by name.
#ifndef APCC_COMMANDS_SET_FLAGS_H_
#define APCC_COMMANDS_SET_FLAGS_H_

#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/types/span.h"
#include "commands/flag.h"

namespace apcc::cli {

// "--output" of "-o,--output".
std::string_view LongName(const Flag& flag);

// `values` go by long names. Fails on a flag that is unknown, missing or wrongly repeated. `owner`
// is who has the flags, for that message.
absl::Status SetFlags(absl::Span<const FlagGroup> groups,
                      absl::Span<const std::pair<std::string, std::string>> values,
                      std::string_view owner);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_SET_FLAGS_H_
