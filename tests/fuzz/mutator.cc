#include "tests/fuzz/mutator.h"

#include <algorithm>
#include <limits>
#include <string>
#include <string_view>

#include "google/protobuf/json/json.h"
#include "google/protobuf/text_format.h"
#include "support/proto_file/proto_file.h"
#include "tests/fuzz/field_mutator.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace apcc::fuzz {
namespace {

// ONNX's files are only binary.
bool HasTextForms(const google::protobuf::Message& message) {
  return message.GetDescriptor()->FindFieldByName("format_version") != nullptr;
}

bool Decode(std::string_view bytes, google::protobuf::Message& message) {
  if (!HasTextForms(message)) return message.ParseFromString(bytes);
  return ParseProtoFile(bytes, "", std::numeric_limits<int>::max(), message).ok();
}

std::string Encode(const google::protobuf::Message& message, size_t choice) {
  std::string text;
  if (HasTextForms(message)) {
    if (choice == 0 && google::protobuf::TextFormat::PrintToString(message, &text)) return text;
    if (choice == 1 && google::protobuf::json::MessageToJsonString(message, &text).ok())
      return text;
  }
  return message.SerializeAsString();
}

}  // namespace

size_t MutateFile(google::protobuf::Message& message, std::span<uint8_t> room, size_t size,
                  unsigned seed) {
  static auto& mutator = *new FieldMutator;
  mutator.Seed(seed);
  const std::string_view bytes(reinterpret_cast<const char*>(room.data()), size);
  if (mutator.Below(6) > 0 && Decode(bytes, message)) {
    do {
      mutator.Mutate(message);
    } while (mutator.Below(3) == 0);
    const std::string changed = Encode(message, mutator.Below(24));
    if (changed.size() <= room.size()) {
      std::ranges::copy(changed, room.begin());
      return changed.size();
    }
  }
  return LLVMFuzzerMutate(room.data(), size, room.size());
}

}  // namespace apcc::fuzz
