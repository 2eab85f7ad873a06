#include "tests/fuzz/entry.h"

#include <cstddef>
#include <cstdint>
#include <iterator>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
#if !__has_feature(address_sanitizer)
  // libFuzzer keeps only inputs that show it something new. A plain build has no coverage to show,
  // so there a new size counts.
  [[gnu::used, gnu::section("__libfuzzer_extra_counters")]] static uint8_t sizes_seen[2048];
  sizes_seen[size % std::size(sizes_seen)] = 1;
#endif
  apcc::fuzz::Try({reinterpret_cast<const char*>(data), size});
  return 0;
}
