// Tables as the text of a file, with a row on each line.
#ifndef APCC_COMPILER_EXPORT_TABLE_FILE_H_
#define APCC_COMPILER_EXPORT_TABLE_FILE_H_

#include <string>
#include <string_view>

#include "support/json.h"

namespace apcc::exporting {

// `tables` is an object. Both texts are ASCII, whatever its strings hold.
std::string JsonText(const Json& tables);
// Assigns each table to its key in capitals, in place of the lines of `python` from
// "# BEGIN TABLES" to "# END TABLES".
std::string PythonText(const Json& tables, std::string_view python);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_TABLE_FILE_H_
