#include "compiler/job/byte_size.h"

#include "support/byte_size.h"

namespace apcc {

absl::StatusOr<int64_t> ParseByteSize(std::string_view text) { return ByteSizeFromText(text); }

}  // namespace apcc
