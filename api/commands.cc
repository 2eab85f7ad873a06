#include "apcc/commands.h"

#include <array>
#include <memory>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "commands/command.h"
#include "commands/set_flags.h"
#include "commands/version.h"
#include "support/errors.h"
#include "support/exit_status.h"
#include "support/names/names.h"

namespace apcc::api {
namespace {

constexpr std::array kCommands = {
    cli::MakeCompileCommand,  cli::MakeRunCommand,       cli::MakeCheckCommand,
    cli::MakeProfileCommand,  cli::MakeShowCommand,      cli::MakeVerifyCommand,
    cli::MakeEstimateCommand, cli::MakeReportCommand,    cli::MakeExportCommand,
    cli::MakeSweepCommand,    cli::MakeCalibrateCommand, cli::MakeCheckpointCommand};

FlagInfo InfoOf(const cli::Flag& flag, const std::string& group) {
  const size_t comma = flag.text.name.find(',');
  return {.name = std::string(cli::LongName(flag)),
          .short_name = comma == std::string::npos ? "" : flag.text.name.substr(0, comma),
          .value = flag.text.value,
          .help = flag.text.help,
          .group = group,
          .required = flag.kind == cli::Flag::Kind::kRequired};
}

}  // namespace

std::vector<CommandInfo> ListCommands() {
  std::vector<CommandInfo> commands;
  for (const auto make : kCommands) {
    const cli::Command::Usage usage = make()->Declare();
    commands.push_back({.name = usage.name, .summary = usage.summary, .examples = usage.examples});
    for (const cli::FlagGroup& group : usage.flags) {
      for (const cli::Flag& flag : group.flags)
        commands.back().flags.push_back(InfoOf(flag, group.title));
    }
  }
  return commands;
}

absl::Status RunCommand(std::string_view name, const Flags& flags, std::ostream& out,
                        std::ostream& err) {
  std::vector<std::string> names;
  for (const auto make : kCommands) {
    const std::unique_ptr<cli::Command> command = make();
    const cli::Command::Usage usage = command->Declare();
    names.push_back(usage.name);
    if (usage.name != name) continue;
    const std::string owner = absl::StrCat("apcc ", name);
    if (const absl::Status status = cli::SetFlags(usage.flags, flags, owner); !status.ok()) {
      return Invalid(status.message(), "\nSee `", owner, " --help`.");
    }
    cli::Console console(out, err);
    return command->Run(console);
  }
  return Invalid(
      name.empty() ? "there is no command" : absl::StrCat(Quoted(name), " is not a command"),
      "; start with one of ", absl::StrJoin(names, ", "), "\nSee `apcc --help`.");
}

void PrintError(const absl::Status& error, std::ostream& err) {
  cli::Console(err, err).Error(error.message());
}

int ExitStatusOf(const absl::Status& status) { return apcc::ExitStatusOf(status); }

std::string VersionText() { return cli::VersionText(); }

}  // namespace apcc::api
