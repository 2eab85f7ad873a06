// The commands of apcc. A new one is a file, a line here, and a line in api/commands.cc.
#ifndef APCC_COMMANDS_COMMAND_H_
#define APCC_COMMANDS_COMMAND_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "commands/console.h"
#include "commands/flag.h"

namespace apcc::cli {

class Command {
 public:
  struct Usage {
    std::string name;
    std::string summary;
    // These store into the command.
    std::vector<FlagGroup> flags;
    std::string examples;
  };

  virtual ~Command() = default;

  virtual Usage Declare() = 0;
  // Called once the flags are set. The code of an error decides the exit status.
  virtual absl::Status Run(Console& console) = 0;
};

std::unique_ptr<Command> MakeCompileCommand();
std::unique_ptr<Command> MakeRunCommand();
std::unique_ptr<Command> MakeCheckCommand();
std::unique_ptr<Command> MakeProfileCommand();
std::unique_ptr<Command> MakeShowCommand();
std::unique_ptr<Command> MakeVerifyCommand();
std::unique_ptr<Command> MakeEstimateCommand();
std::unique_ptr<Command> MakeReportCommand();
std::unique_ptr<Command> MakeExportCommand();
std::unique_ptr<Command> MakeSweepCommand();
std::unique_ptr<Command> MakeCalibrateCommand();
std::unique_ptr<Command> MakeCheckpointCommand();

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_COMMAND_H_
