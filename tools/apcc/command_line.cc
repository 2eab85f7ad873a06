// The only file that includes CLI11, which is slow to compile and reports by exceptions.
#include "tools/apcc/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/names/names.h"
#include "tools/apcc/command.h"
#include "tools/apcc/version.h"

namespace apcc::cli {
namespace {

constexpr char kSummary[] =
    "apcc compiles a model written for one device into a plan for many, and runs it.";
constexpr char kExamples[] = R"(Examples:
  apcc compile model.onnx --mesh dp=4 --shard 'x=dp,_' --optimizer adamw -o model.plan
  apcc run model.plan --data train.safetensors --steps 100

`apcc COMMAND --help` lists a command's flags.
Exit status: 0 success; 1 a check, a verification or a run failed; 2 bad input or usage.)";

// A command as the parser knows it.
struct Entry {
  std::unique_ptr<Command> command;
  CLI::App* app = nullptr;
  std::vector<std::pair<Flag, CLI::Option*>> flags;
};

CLI::Option* AddOption(CLI::App& app, const Flag& flag) {
  const FlagText& text = flag.text;
  if (flag.kind == Flag::Kind::kSwitch) {
    return app.add_flag(text.name, text.help)->disable_flag_override();
  }
  CLI::Option* option = app.add_option(text.name, CLI::callback_t(), text.help);
  option->type_name(text.value)->expected(1)->allow_extra_args(false);
  // Repeats are counted in SetFlag, to word the error.
  if (option->nonpositional()) option->take_all();
  return option;
}

Entry AddCommand(CLI::App& parent, std::unique_ptr<Command> command) {
  Command::Usage usage = command->Declare();
  Entry entry{std::move(command), parent.add_subcommand(usage.name, usage.summary)};
  entry.app->group("COMMANDS")->footer(absl::StrCat("Examples:", usage.examples));
  std::string synopsis = absl::StrCat("Usage: apcc ", usage.name);
  for (FlagGroup& group : usage.flags) {
    for (Flag& flag : group.flags) {
      CLI::Option* option = AddOption(*entry.app, flag)->group(group.title);
      if (flag.kind == Flag::Kind::kRequired) {
        const std::string& name = flag.text.name;
        absl::StrAppend(&synopsis, " ", name.substr(0, name.find(',')),
                        flag.text.value.empty() ? "" : " ", flag.text.value);
      }
      entry.flags.emplace_back(std::move(flag), option);
    }
  }
  entry.app->usage(synopsis + " [OPTIONS]");
  return entry;
}

template <typename... Parts>
absl::Status Misuse(const Entry& entry, const Parts&... parts) {
  return absl::InvalidArgumentError(
      absl::StrCat(parts..., "\nSee `apcc ", entry.app->get_name(), " --help`."));
}

absl::Status RefuseExtras(const Entry& entry) {
  std::vector<std::string> extras = entry.app->remaining();
  std::erase(extras, "--");
  if (extras.empty()) return absl::OkStatus();
  // The value of an unknown flag is left over too, or displaces a file, so flags are blamed first.
  const auto unknown =
      std::ranges::find_if(extras, [](const auto& s) { return s.starts_with('-'); });
  if (unknown == extras.end()) {
    return Misuse(entry, "unexpected argument ", Quoted(extras.front()),
                  "; a flag takes one value, and a pattern needs quotes");
  }
  const std::string name = unknown->substr(0, unknown->find('='));
  std::vector<std::string> known;
  for (const auto& [flag, option] : entry.flags) {
    if (option->nonpositional()) known.push_back(option->get_name());
  }
  return Misuse(entry, "apcc ", entry.app->get_name(), " has no flag ", Quoted(name),
                DidYouMean(name, known, kTypoEdits));
}

absl::Status SetFlag(const Entry& entry, const Flag& flag, const CLI::Option& option) {
  const std::string name = option.get_name();
  if (option.count() == 0 && flag.kind == Flag::Kind::kRequired) {
    return Misuse(entry, name, " is required");
  }
  const bool repeats = flag.kind == Flag::Kind::kRepeated || flag.kind == Flag::Kind::kSwitch;
  if (option.count() > 1 && !repeats) return Misuse(entry, name, " is given more than once");
  for (const std::string& value : option.results()) {
    // The parser gives a flag whatever follows it, even another flag.
    if (option.nonpositional() && value.starts_with("--")) {
      return Misuse(entry, name, " needs a value");
    }
    const absl::Status status = flag.set(value);
    if (!status.ok()) return Misuse(entry, name, ": ", status.message());
  }
  return absl::OkStatus();
}

absl::Status Dispatch(const CLI::App& app, const std::vector<Entry>& entries, Console& console) {
  const auto entry = std::ranges::find_if(entries, [](const Entry& e) { return e.app->parsed(); });
  const std::vector<std::string> extras = app.remaining();
  if (entry == entries.end() || !extras.empty()) {
    const std::string names = absl::StrJoin(
        entries, ", ", [](std::string* out, const Entry& e) { out->append(e.app->get_name()); });
    return absl::InvalidArgumentError(
        absl::StrCat(extras.empty() ? "there is no command"
                                    : absl::StrCat(Quoted(extras.front()), " is not a command"),
                     "; start with one of ", names, "\nSee `apcc --help`."));
  }
  ABSL_RETURN_IF_ERROR(RefuseExtras(*entry));
  for (const auto& [flag, option] : entry->flags) {
    ABSL_RETURN_IF_ERROR(SetFlag(*entry, flag, *option));
  }
  return entry->command->Run(console);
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
  std::vector<Entry> entries;
  for (const auto make :
       {MakeCompileCommand, MakeRunCommand, MakeCheckCommand, MakeProfileCommand, MakeShowCommand,
        MakeVerifyCommand, MakeEstimateCommand, MakeReportCommand, MakeExportCommand,
        MakeSweepCommand, MakeCalibrateCommand, MakeCheckpointCommand}) {
    entries.push_back(AddCommand(app, make()));
  }
  app.set_version_flag("--version", VersionText(), "Print the version of apcc and of its formats");
  app.usage("Usage: apcc COMMAND [OPTIONS]")->footer(kExamples);

  if (arguments.empty()) {
    err << app.help();
    return kBadInput;
  }
  Console console(out, err);
  absl::Status status;
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
    status = Dispatch(app, entries, console);
  } catch (const CLI::CallForHelp&) {
    status = console.Print(app.help());
  } catch (const CLI::CallForVersion&) {
    status = console.Print(VersionText());
  } catch (const CLI::ParseError& error) {
    // Only the last flag can have nothing after it.
    const std::string_view cause = error.what();
    status = absl::InvalidArgumentError(
        cause.ends_with(" missing") ? absl::StrCat(arguments.back(), " needs a value") : cause);
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("this machine is out of memory");
  }
  if (!status.ok()) console.Error(status.message());
  return ExitStatusOf(status);
}

}  // namespace apcc::cli
