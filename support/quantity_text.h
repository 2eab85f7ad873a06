// Numbers with their units, for people.
#ifndef APCC_SUPPORT_QUANTITY_TEXT_H_
#define APCC_SUPPORT_QUANTITY_TEXT_H_

#include <cstdint>
#include <string>
#include <string_view>

namespace apcc {

// "512 B", "1.50 GiB".
std::string FormatBytes(int64_t bytes);
// "12.3 us", "4.56 ms", "1.20 s".
std::string FormatSeconds(double seconds);
// "41.2%".
std::string FormatPercent(double share);
// "1 rank", "4 ranks".
std::string Counted(int64_t count, std::string_view noun);

}  // namespace apcc

#endif  // APCC_SUPPORT_QUANTITY_TEXT_H_
