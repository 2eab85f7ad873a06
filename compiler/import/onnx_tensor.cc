#include "compiler/import/onnx_tensor.h"

#include <cstdint>
#include <filesystem>
#include <fstream>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "compiler/import/onnx_types.h"
#include "compiler/import/weights_file.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/proto_file/survey.h"

namespace apcc {
namespace {

using onnx::TensorProto;

constexpr int64_t kMaxExternalLiteralBytes = int64_t{1} << 29;

// Each length-delimited occurrence of a field. Parsed messages do not tell where these were.
std::vector<std::string_view> FieldPayloads(std::string_view message, int field) {
  std::vector<std::string_view> payloads;
  ForEachPayload(message, [&](int number, std::string_view payload) {
    if (number == field) payloads.push_back(payload);
  });
  return payloads;
}

absl::Status WrongSize(ElementType type, const TensorProto& tensor, int64_t needed, int64_t given) {
  return Invalid(TypeName(type, tensor.dims()), " takes ", needed, " bytes, but the file holds ",
                 given);
}

absl::StatusOr<proto::FileRange> LocateExternal(const TensorProto& tensor, ElementType type,
                                                int64_t bytes, const OnnxFile& file) {
  std::string location;
  int64_t offset = 0;
  int64_t length = bytes;
  for (const onnx::StringStringEntryProto& entry : tensor.external_data()) {
    if (entry.key() == "location") location = entry.value();
    if ((entry.key() == "offset" && !absl::SimpleAtoi(entry.value(), &offset)) ||
        (entry.key() == "length" && !absl::SimpleAtoi(entry.value(), &length))) {
      return Invalid("the ", entry.key(), " of its external data, ", Quoted(entry.value()),
                     ", is not a number");
    }
  }
  if (location.empty()) return Invalid("its external data names no file");
  if (length != bytes) return WrongSize(type, tensor, bytes, length);
  return LocateWeights(file.path, location, offset, bytes);
}

absl::StatusOr<std::string> ReadRange(const proto::FileRange& range, int64_t bytes) {
  std::string data(bytes, '\0');
  std::ifstream stream(range.path(), std::ios::binary);
  if (!stream.seekg(range.offset()).read(data.data(), bytes)) {
    return absl::PermissionDeniedError(
        absl::StrCat("its data file ", Quoted(range.path()), " cannot be read"));
  }
  return data;
}

// The low `width` bytes of each value. That suits 16-bit floats too, which ONNX keeps as integers.
template <typename Values>
std::string LowBytes(const Values& values, int64_t width) {
  std::string bytes;
  bytes.reserve(values.size() * width);
  for (const auto& value : values) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

std::string InlineBytes(const TensorProto& tensor, ElementType type) {
  if (tensor.has_raw_data()) return tensor.raw_data();
  const int64_t width = ByteWidth(type);
  switch (type) {
    case proto::F32:
      return LowBytes(tensor.float_data(), width);
    case proto::F64:
      return LowBytes(tensor.double_data(), width);
    case proto::I64:
      return LowBytes(tensor.int64_data(), width);
    case proto::U32:
    case proto::U64:
      return LowBytes(tensor.uint64_data(), width);
    default:
      return LowBytes(tensor.int32_data(), width);
  }
}

// The part of `serialized` that is the tensor's values as they lie in memory. Empty if none is.
std::string_view StoredValues(const TensorProto& tensor, ElementType type,
                              std::string_view serialized) {
  if (tensor.has_raw_data()) {
    const auto payloads = FieldPayloads(serialized, TensorProto::kRawDataFieldNumber);
    return payloads.empty() ? std::string_view() : payloads.back();
  }
  if (type != proto::F32 && type != proto::F64) return {};
  const bool single = type == proto::F32;
  const auto payloads = FieldPayloads(serialized, single ? TensorProto::kFloatDataFieldNumber
                                                         : TensorProto::kDoubleDataFieldNumber);
  const int64_t count = single ? tensor.float_data_size() : tensor.double_data_size();
  // A repeated field may come in several pieces.
  if (payloads.empty() || std::ssize(payloads.front()) != count * ByteWidth(type)) return {};
  return payloads.front();
}

}  // namespace

std::vector<std::string_view> SerializedInitializers(const OnnxFile& file) {
  std::vector<std::string_view> all;
  for (std::string_view graph : FieldPayloads(file.bytes, onnx::ModelProto::kGraphFieldNumber)) {
    const auto some = FieldPayloads(graph, onnx::GraphProto::kInitializerFieldNumber);
    all.insert(all.end(), some.begin(), some.end());
  }
  return all;
}

absl::StatusOr<proto::Literal> ReadLiteral(const TensorProto& tensor, const OnnxFile& file) {
  ABSL_ASSIGN_OR_RETURN(const ElementType type, ElementTypeFromOnnx(tensor.data_type()));
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, TensorBytes(type, tensor.dims()));
  proto::Literal literal;
  literal.set_type(type);
  *literal.mutable_shape() = tensor.dims();
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(const proto::FileRange range, LocateExternal(tensor, type, bytes, file));
    file.external_literal_bytes += bytes;
    if (file.external_literal_bytes > kMaxExternalLiteralBytes) {
      return Invalid("the model's constants in external data pass the limit of ",
                     kMaxExternalLiteralBytes, " bytes; make large ones parameters or buffers");
    }
    ABSL_ASSIGN_OR_RETURN(*literal.mutable_raw(), ReadRange(range, bytes));
  } else {
    literal.set_raw(InlineBytes(tensor, type));
  }
  const int64_t given = std::ssize(literal.raw());
  if (given != bytes) return WrongSize(type, tensor, bytes, given);
  return literal;
}

absl::StatusOr<proto::TensorSource> LocateInitializer(const TensorProto& tensor,
                                                      std::string_view serialized,
                                                      const OnnxFile& file) {
  ABSL_ASSIGN_OR_RETURN(const ElementType type, ElementTypeFromOnnx(tensor.data_type()));
  ABSL_ASSIGN_OR_RETURN(const int64_t bytes, TensorBytes(type, tensor.dims()));
  proto::TensorSource source;
  if (tensor.data_location() == TensorProto::EXTERNAL) {
    ABSL_ASSIGN_OR_RETURN(*source.mutable_file(), LocateExternal(tensor, type, bytes, file));
    return source;
  }
  const std::string_view values = StoredValues(tensor, type, serialized);
  if (values.empty()) {
    ABSL_ASSIGN_OR_RETURN(*source.mutable_values(), ReadLiteral(tensor, file));
    return source;
  }
  if (std::ssize(values) != bytes) return WrongSize(type, tensor, bytes, std::ssize(values));
  ABSL_ASSIGN_OR_RETURN(*source.mutable_file(),
                        LocateWeights(file.path, std::filesystem::path(file.path).filename(),
                                      values.data() - file.bytes.data(), bytes));
  return source;
}

}  // namespace apcc
