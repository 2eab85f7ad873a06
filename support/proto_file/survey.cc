#include "support/proto_file/survey.h"

#include "google/protobuf/io/coded_stream.h"
#include "google/protobuf/wire_format_lite.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/proto_file/tokens.h"

namespace apcc {
namespace {

namespace pb = google::protobuf;
using pb::internal::WireFormatLite;

bool NestsDeeperThan(int levels, std::string_view bytes, const pb::Descriptor& type) {
  bool is_deeper = false;
  ForEachPayload(bytes, [&](int number, std::string_view payload) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(number);
    if (is_deeper || field == nullptr || field->message_type() == nullptr) return;
    is_deeper = levels == 0 || NestsDeeperThan(levels - 1, payload, *field->message_type());
  });
  return is_deeper;
}

}  // namespace

void ForEachPayload(std::string_view bytes,
                    absl::FunctionRef<void(int number, std::string_view payload)> visit) {
  pb::io::CodedInputStream stream(reinterpret_cast<const uint8_t*>(bytes.data()),
                                  static_cast<int>(bytes.size()));
  while (const uint32_t tag = stream.ReadTag()) {
    if (WireFormatLite::GetTagWireType(tag) != WireFormatLite::WIRETYPE_LENGTH_DELIMITED) {
      if (!WireFormatLite::SkipField(&stream, tag)) return;
      continue;
    }
    int size = 0;
    if (!stream.ReadVarintSizeAsInt(&size) || !stream.Skip(size)) return;
    visit(WireFormatLite::GetTagFieldNumber(tag),
          bytes.substr(stream.CurrentPosition() - size, size));
  }
}

int64_t CountInBinary(std::string_view bytes, int number) {
  int64_t count = 0;
  ForEachPayload(bytes, [&](int found, std::string_view) { count += found == number ? 1 : 0; });
  return count;
}

int64_t CountInText(std::string_view text, std::string_view field) {
  int64_t count = 0;
  // Of messages, not of lists. JSON has braces around the outermost one too.
  int depth = SkipBlanks(text).starts_with('{') ? -1 : 0;
  bool is_in_field = false;
  while (!text.empty()) {
    const std::string_view token = FirstToken(text);
    text.remove_prefix(token.size());
    if (token == "[" || token == "]") continue;
    if (const int change = DepthChange(token); change != 0) {
      if (depth == 0 && change > 0 && is_in_field) ++count;
      depth += change;
    } else if (depth == 0 && token.size() > 1 && !IsBlank(token)) {
      is_in_field = Unquoted(token) == field;
    }
  }
  return count;
}

absl::Status CheckBinaryNesting(std::string_view path, std::string_view bytes,
                                const pb::Descriptor& type) {
  if (!NestsDeeperThan(kMaxNesting, bytes, type)) return absl::OkStatus();
  return Invalid(Printable(path), ": its messages are nested deeper than the limit of ",
                 kMaxNesting);
}

}  // namespace apcc
