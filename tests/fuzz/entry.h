// Where libFuzzer enters a fuzzer.
#ifndef APCC_TESTS_FUZZ_ENTRY_H_
#define APCC_TESTS_FUZZ_ENTRY_H_

#include <string_view>

namespace apcc::fuzz {

// Each fuzzer defines this. It is called once for each input.
void Try(std::string_view bytes);

}  // namespace apcc::fuzz

#endif  // APCC_TESTS_FUZZ_ENTRY_H_
