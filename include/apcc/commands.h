// What the `apcc` program does, as functions: profiles, checks, reports, exports, sweeps and the
// rest.
//
//   absl::Status status = RunCommand("report", {{"PLAN", "gpt2.plan"}, {"--output", "gpt2.html"}},
//                                    std::cout, std::cerr);
#ifndef APCC_COMMANDS_H_
#define APCC_COMMANDS_H_

#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "apcc/flags.h"
#include "apcc/status.h"

namespace apcc::api {

struct FlagInfo {
  // "--output", or "MODEL" for a positional argument.
  std::string name;
  // "-o", or empty.
  std::string short_name;
  // Stands for the value, as in "N". Empty for a switch or a positional argument.
  std::string value;
  std::string help;
  std::string group;
  bool required = false;
};

struct CommandInfo {
  std::string name;
  std::string summary;
  std::vector<FlagInfo> flags;
  std::string examples;
};

std::vector<CommandInfo> ListCommands();

// Results go to `out`, and notes and warnings to `err`. Under a launcher, or on several GPUs, `run`
// and `calibrate` take the process over: they start it again for each rank, and never return.
absl::Status RunCommand(std::string_view name, const Flags& flags, std::ostream& out,
                        std::ostream& err);

// With its control characters escaped.
void PrintError(const absl::Status& error, std::ostream& err);
// 0 for success, 2 for bad input, and else 1.
int ExitStatusOf(const absl::Status& status);
// Of apcc, and then of its formats.
std::string VersionText();

}  // namespace apcc::api

#endif  // APCC_COMMANDS_H_
