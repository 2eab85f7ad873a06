#include "commands/console.h"

#include <unistd.h>

#include <iostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "support/names/names.h"

namespace apcc::cli {
namespace {

std::string PrintableLines(std::string_view text) {
  return absl::StrJoin(
      absl::StrSplit(text, '\n'), "\n",
      [](std::string* out, std::string_view line) { out->append(Printable(line)); });
}

}  // namespace

absl::Status Console::Print(std::string_view text) {
  out_ << PrintableLines(text);
  return Flush();
}

absl::Status Console::PrintJson(std::string_view json) {
  out_ << json << '\n';
  return Flush();
}

void Console::Notes(absl::Span<const std::string> notes) {
  for (const std::string& note : notes) Diagnose("note", note);
}

void Console::Warnings(absl::Span<const std::string> warnings) {
  for (const std::string& warning : warnings) Diagnose("warning", warning);
}

void Console::Progress(std::string_view text) {
  if (&err_ != &std::cerr || isatty(STDERR_FILENO) == 0) return;
  err_ << "\r\x1b[K" << Printable(text) << std::flush;
}

void Console::Error(std::string_view message) { Diagnose("error", message); }

absl::Status Console::Flush() {
  if (out_.flush()) return absl::OkStatus();
  return absl::UnavailableError("cannot write to standard output");
}

void Console::Diagnose(std::string_view severity, std::string_view message) {
  err_ << absl::StrCat("apcc: ", severity, ": ", PrintableLines(message), "\n") << std::flush;
}

}  // namespace apcc::cli
