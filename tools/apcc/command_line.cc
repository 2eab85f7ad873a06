// The only file that includes CLI11, which is slow to compile and reports by exceptions.
#include "tools/apcc/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <new>
#include <utility>

#include "absl/strings/str_cat.h"
#include "apcc/commands.h"
#include "tools/apcc/completion.h"

namespace apcc::cli {
namespace {

using api::FlagInfo;

constexpr char kSummary[] =
    "apcc compiles a model written for one device into a plan for many, and runs it.";
constexpr char kExamples[] = R"(Examples:
  apcc compile model.onnx --mesh dp=4 --shard 'x=dp,_' --optimizer adamw -o model.plan
  apcc run model.plan --data train.safetensors --steps 100
  source <(apcc --completion bash)

`apcc COMMAND --help` lists a command's flags.
Exit status: 0 success; 1 a check, a verification or a run failed; 2 bad input or usage.)";

// A command as the parser knows it.
struct Entry {
  CLI::App* app = nullptr;
  std::vector<std::pair<FlagInfo, CLI::Option*>> flags;
};

CLI::Option* AddOption(CLI::App& app, const FlagInfo& flag) {
  const std::string names = flag.short_name.empty() ? flag.name : flag.short_name + "," + flag.name;
  if (flag.value.empty() && flag.name.starts_with('-')) {
    return app.add_flag(names, flag.help)->disable_flag_override();
  }
  CLI::Option* option = app.add_option(names, CLI::callback_t(), flag.help);
  option->type_name(flag.value)->expected(1)->allow_extra_args(false);
  // The command counts repeats, and words the error.
  if (option->nonpositional()) option->take_all();
  return option;
}

Entry AddCommand(CLI::App& parent, const api::CommandInfo& command) {
  Entry entry{parent.add_subcommand(command.name, command.summary)};
  entry.app->group("COMMANDS")->footer(absl::StrCat("Examples:", command.examples));
  std::string synopsis = absl::StrCat("Usage: apcc ", command.name);
  for (const FlagInfo& flag : command.flags) {
    entry.flags.emplace_back(flag, AddOption(*entry.app, flag)->group(flag.group));
    if (!flag.required) continue;
    absl::StrAppend(&synopsis, " ", flag.short_name.empty() ? flag.name : flag.short_name,
                    flag.value.empty() ? "" : " ", flag.value);
  }
  entry.app->usage(synopsis + " [OPTIONS]");
  return entry;
}

api::Flags FlagsOf(const Entry& entry) {
  api::Flags flags;
  std::vector<std::string> extras = entry.app->remaining();
  std::erase(extras, "--");
  // The value of an unknown flag is left over too, or displaces a file, so flags are blamed first.
  const auto unknown =
      std::ranges::find_if(extras, [](const auto& s) { return s.starts_with('-'); });
  if (unknown != extras.end()) return {{unknown->substr(0, unknown->find('=')), ""}};
  if (!extras.empty()) return {{"", extras.front()}};
  for (const auto& [flag, option] : entry.flags) {
    const bool is_switch = flag.value.empty() && option->nonpositional();
    for (const std::string& value : option->results()) {
      flags.emplace_back(flag.name, is_switch ? "" : value);
    }
  }
  return flags;
}

absl::Status Dispatch(const CLI::App& app, const std::vector<Entry>& entries, std::ostream& out,
                      std::ostream& err) {
  const auto entry = std::ranges::find_if(entries, [](const Entry& e) { return e.app->parsed(); });
  const std::vector<std::string> extras = app.remaining();
  if (!extras.empty()) return api::RunCommand(extras.front(), {}, out, err);
  if (entry == entries.end()) return api::RunCommand("", {}, out, err);
  return api::RunCommand(entry->app->get_name(), FlagsOf(*entry), out, err);
}

absl::Status Print(const absl::StatusOr<std::string>& text, std::ostream& out) {
  if (!text.ok()) return text.status();
  return (out << *text).flush() ? absl::OkStatus()
                                : absl::UnavailableError("cannot write to standard output");
}

}  // namespace

int RunCommandLine(const std::vector<std::string>& arguments, std::ostream& out,
                   std::ostream& err) {
  CLI::App app(kSummary, "apcc");
  app.get_formatter()->column_width(30);
  app.get_formatter()->right_column_width(70);
  app.get_formatter()->enable_footer_formatting(false);
  app.get_formatter()->enable_description_formatting(false);
  app.get_formatter()->label("POSITIONALS", "ARGUMENTS");
  app.get_formatter()->long_option_alignment_ratio(0.2F);
  app.set_help_flag("-h,--help", "Print this help");
  app.allow_extras()->require_subcommand(0, 1);
  const std::vector<api::CommandInfo> commands = api::ListCommands();
  std::vector<Entry> entries;
  entries.reserve(commands.size());
  for (const api::CommandInfo& command : commands) entries.push_back(AddCommand(app, command));
  app.set_version_flag("--version", api::VersionText(),
                       "Print the version of apcc and of its formats");
  const CLI::Option* shell = app.add_option("--completion", CLI::callback_t(),
                                            "Print a script that completes commands and flags")
                                 ->type_name("bash|zsh|fish")
                                 ->expected(1);
  app.usage("Usage: apcc COMMAND [OPTIONS]")->footer(kExamples);

  if (arguments.empty()) {
    err << app.help();
    return api::ExitStatusOf(absl::InvalidArgumentError("there is no command"));
  }
  absl::Status status;
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    status = shell->count() > 0 ? Print(CompletionScript(shell->results().front(), commands), out)
                                : Dispatch(app, entries, out, err);
  } catch (const CLI::CallForHelp&) {
    status = Print(app.help(), out);
  } catch (const CLI::CallForVersion&) {
    status = Print(api::VersionText(), out);
  } catch (const CLI::ParseError& error) {
    // Only the last flag can have nothing after it.
    const std::string_view cause = error.what();
    status = absl::InvalidArgumentError(
        cause.ends_with(" missing") ? absl::StrCat(arguments.back(), " needs a value") : cause);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("this machine is out of memory");
  }
  if (!status.ok()) api::PrintError(status, err);
  return api::ExitStatusOf(status);
}

}  // namespace apcc::cli
