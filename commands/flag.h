// Flags as data, so that each command declares its own and only one file needs the parser.
#ifndef APCC_COMMANDS_FLAG_H_
#define APCC_COMMANDS_FLAG_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace apcc::cli {

struct FlagText {
  // "--steps", "-o,--output", or "MODEL" for a positional argument.
  std::string name;
  // Stands for the value in the help, as in "N".
  std::string value;
  std::string help;
};

struct Flag {
  enum class Kind : uint8_t { kSwitch, kOptional, kRequired, kRepeated };

  FlagText text;
  Kind kind = Kind::kOptional;
  // Called with each value in turn.
  std::function<absl::Status(const std::string&)> set;
};

struct FlagGroup {
  std::string title;
  std::vector<Flag> flags;
};

// Each of these stores into `target`, which must outlive it.
Flag SwitchFlag(FlagText text, bool& target);
// An empty value is refused: it is usually a shell variable that was not set.
Flag TextFlag(FlagText text, std::string& target);
Flag RequiredFlag(FlagText text, std::string& target);
Flag RepeatedFlag(FlagText text, std::vector<std::string>& target);
Flag IntegerFlag(FlagText text, std::optional<int64_t>& target, int64_t least,
                 int64_t most = std::numeric_limits<int64_t>::max());
// A finite number.
Flag NumberFlag(FlagText text, std::optional<double>& target);
// Bytes, or a number and a unit.
Flag SizeFlag(FlagText text, std::optional<int64_t>& target);
Flag JsonFlag(bool& target);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_FLAG_H_
