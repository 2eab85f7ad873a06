#include "tools/apcc/completion.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/substitute.h"

namespace apcc::cli {
namespace {

using Commands = std::vector<api::CommandInfo>;

// Where no word fits, `-o default` completes files.
constexpr char kBash[] = R"(_apcc() {
  local word=$${COMP_WORDS[COMP_CWORD]} words=
  if ((COMP_CWORD == 1)); then
    words='$0--help --version --completion'
  elif [[ $$word == -* ]]; then
    case $${COMP_WORDS[1]} in
$1    esac
  else
    case "$${COMP_WORDS[1]} $${COMP_WORDS[COMP_CWORD - 1]}" in
$2    esac
  fi
  COMPREPLY=($$(compgen -W "$$words" -- "$$word"))
}
complete -o default -F _apcc apcc
)";

// The words of a value such as "fused|unfused". Empty for any other.
std::string ChoicesOf(const api::FlagInfo& flag) {
  if (!absl::StrContains(flag.value, '|')) return "";
  return absl::StrReplaceAll(flag.value, {{"|N", ""}, {"|", " "}});
}

std::string BashScript(const Commands& commands) {
  std::string names;
  std::string flags;
  std::string choices;
  for (const api::CommandInfo& command : commands) {
    absl::StrAppend(&names, command.name, " ");
    absl::StrAppend(&flags, "    ", command.name, ") words='--help");
    for (const api::FlagInfo& flag : command.flags) {
      if (flag.name.starts_with('-')) absl::StrAppend(&flags, " ", flag.name);
      if (ChoicesOf(flag).empty()) continue;
      absl::SubstituteAndAppend(&choices, "    '$0 $1') words='$2' ;;\n", command.name, flag.name,
                                ChoicesOf(flag));
    }
    flags += "' ;;\n";
  }
  return absl::Substitute(kBash, names, flags, choices);
}

std::string FishScript(const Commands& commands) {
  auto quoted = [](std::string_view text) {
    return absl::StrCat("'", absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"'", "\\'"}}), "'");
  };
  std::string script;
  for (const api::CommandInfo& command : commands) {
    absl::SubstituteAndAppend(&script, "complete -c apcc -f -n __fish_use_subcommand -a $0 -d $1\n",
                              command.name, quoted(command.summary));
    for (const api::FlagInfo& flag : command.flags) {
      if (!flag.name.starts_with("--")) continue;
      const std::string takes = flag.value.empty() ? "" : " -r";
      absl::SubstituteAndAppend(
          &script, "complete -c apcc -n '__fish_seen_subcommand_from $0' -l $1$2 -d $3\n",
          command.name, flag.name.substr(2),
          ChoicesOf(flag).empty() ? takes : " -x -a " + quoted(ChoicesOf(flag)), quoted(flag.help));
    }
  }
  return script;
}

}  // namespace

absl::StatusOr<std::string> CompletionScript(std::string_view shell, const Commands& commands) {
  if (shell == "bash") return BashScript(commands);
  if (shell == "zsh") {
    return "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }\n"
           "autoload -Uz bashcompinit && bashcompinit\n" +
           BashScript(commands);
  }
  if (shell == "fish") return FishScript(commands);
  return absl::InvalidArgumentError("--completion takes bash, zsh or fish");
}

}  // namespace apcc::cli
