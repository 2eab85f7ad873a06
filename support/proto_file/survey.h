// Facts about an encoded message that cost no memory to find, so that limits can come before
// parsing. Damage is passed over, for the parser to report.
#ifndef APCC_SUPPORT_PROTO_FILE_SURVEY_H_
#define APCC_SUPPORT_PROTO_FILE_SURVEY_H_

#include <cstdint>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "google/protobuf/descriptor.h"

namespace apcc {

// Visits each length-delimited field of a binary message, with its number.
void ForEachPayload(std::string_view bytes,
                    absl::FunctionRef<void(int number, std::string_view payload)> visit);

// The length of a list of messages, which is a field of the outermost message.
int64_t CountInBinary(std::string_view bytes, int number);
int64_t CountInText(std::string_view text, std::string_view field);

// Fails, naming `path`, if a binary `type` nests messages deeper than Protobuf parses them.
absl::Status CheckBinaryNesting(std::string_view path, std::string_view bytes,
                                const google::protobuf::Descriptor& type);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_SURVEY_H_
