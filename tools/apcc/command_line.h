// The apcc program, as a function.
#ifndef APCC_TOOLS_APCC_COMMAND_LINE_H_
#define APCC_TOOLS_APCC_COMMAND_LINE_H_

#include <iosfwd>
#include <string>
#include <vector>

namespace apcc::cli {

// `arguments` leave out the program's name. Returns the exit status.
int RunCommandLine(const std::vector<std::string>& arguments, std::ostream& out, std::ostream& err);

}  // namespace apcc::cli

#endif  // APCC_TOOLS_APCC_COMMAND_LINE_H_
