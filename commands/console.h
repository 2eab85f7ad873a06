// Where a command prints: results to one stream, and all else to the other. Control characters in
// either, which can only have come from a file or an argument, are escaped.
#ifndef APCC_COMMANDS_CONSOLE_H_
#define APCC_COMMANDS_CONSOLE_H_

#include <iosfwd>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/types/span.h"

namespace apcc::cli {

class Console {
 public:
  Console(std::ostream& out, std::ostream& err) : out_(out), err_(err) {}

  // These flush, and fail if the stream does.
  absl::Status Print(std::string_view text);
  // JSON has escapes of its own, so it is left as it is. Adds a newline.
  absl::Status PrintJson(std::string_view json);

  void Notes(absl::Span<const std::string> notes);
  void Warnings(absl::Span<const std::string> warnings);
  void Error(std::string_view message);
  // Shown on a terminal only, in place of the last one. Empty text takes that away.
  void Progress(std::string_view text);

 private:
  absl::Status Flush();
  void Diagnose(std::string_view severity, std::string_view message);

  std::ostream& out_;
  std::ostream& err_;
};

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_CONSOLE_H_
