// The values of an enum outside any message begin with its name, which a file may leave out.
#ifndef APCC_SUPPORT_PROTO_FILE_ENUM_PREFIXES_H_
#define APCC_SUPPORT_PROTO_FILE_ENUM_PREFIXES_H_

#include <string>
#include <string_view>

#include "google/protobuf/descriptor.h"

namespace apcc {

// Turns `recompute: full` into `recompute: RECOMPUTE_FULL`, in a text proto or JSON, wherever a
// field has the name of such an enum of `file`.
std::string WithEnumPrefixes(std::string_view text, const google::protobuf::FileDescriptor& file);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_ENUM_PREFIXES_H_
