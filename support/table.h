// Aligned tables for people.
#ifndef APCC_SUPPORT_TABLE_H_
#define APCC_SUPPORT_TABLE_H_

#include <cstddef>
#include <limits>
#include <string>
#include <vector>

namespace apcc {

// UTF-8 cells. All rows have the first one's length.
using TableRows = std::vector<std::vector<std::string>>;

// The first `left_columns` are aligned left, and the others right.
std::string FormatTable(const TableRows& rows,
                        size_t left_columns = std::numeric_limits<size_t>::max());

}  // namespace apcc

#endif  // APCC_SUPPORT_TABLE_H_
