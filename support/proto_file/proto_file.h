// apcc's formats in files: a message as binary, text proto or JSON.
//
//   proto::Job job;
//   ABSL_RETURN_IF_ERROR(ReadProtoFile("gpt2.job", kJobFormatVersion, job));
#ifndef APCC_SUPPORT_PROTO_FILE_PROTO_FILE_H_
#define APCC_SUPPORT_PROTO_FILE_PROTO_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "google/protobuf/message.h"

namespace apcc {

struct FileLimit;

// Tells the encoding from the content. Text may be UTF-8 or UTF-16, with any line ending.
//
// `message` must have a field `format_version`. A file in which it is above `newest_version` is
// refused as such, whatever else it holds; otherwise an unknown field is an error. Errors begin
// with the path, and for text with the line.
absl::Status ReadProtoFile(const std::string& path, int newest_version,
                           google::protobuf::Message& message);
// As ReadProtoFile, for a kind of file that must be smaller than Protobuf allows.
absl::Status ReadProtoFileWithin(const std::string& path, const FileLimit& limit,
                                 int newest_version, google::protobuf::Message& message);

// As ReadProtoFile, for the `bytes` already read from `path`.
absl::Status ParseProtoFile(std::string_view bytes, std::string_view path, int newest_version,
                            google::protobuf::Message& message);

// Binary, with maps sorted, so that equal messages give equal bytes. Fails above 2 GiB.
absl::StatusOr<std::string> DeterministicBytes(const google::protobuf::Message& message);

// Writes JSON if `path` ends in .json, text if in .txtpb, .textproto or .pbtxt, and else binary.
// The file appears whole or not at all, and equal messages give equal bytes.
absl::Status WriteProtoFile(const std::string& path, const google::protobuf::Message& message);
// The same, but binary and text have `format_version` last. Either still parses if it is cut
// between two fields, and only a reader that demands the version can then tell.
absl::Status WriteProtoFileVersionLast(const std::string& path,
                                       const google::protobuf::Message& message);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_PROTO_FILE_H_
