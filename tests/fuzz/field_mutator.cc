#include "tests/fuzz/field_mutator.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t room);

namespace apcc::fuzz {
namespace {

constexpr int kDeepest = 12;
constexpr size_t kRememberedPerField = 256;
constexpr size_t kLongestRemembered = 512;
// Long lists are data, and would take every turn.
constexpr int kElementsConsidered = 200;
constexpr int kNumbersConsidered = 8;

}  // namespace

void FieldMutator::Mutate(Message& root) {
  filled_.clear();
  empty_.clear();
  texts_.clear();
  Collect(root, 0);
  const std::vector<Place>& places = filled_.empty() || Below(4) == 0 ? empty_ : filled_;
  const Place place = places[Below(places.size())];
  if (!Rearrange(place)) Change(place);
}

void FieldMutator::Collect(Message& message, int depth) {
  const google::protobuf::Reflection& access = *message.GetReflection();
  for (int number = 0; number < message.GetDescriptor()->field_count(); ++number) {
    const Field* field = message.GetDescriptor()->field(number);
    const bool is_list = field->is_repeated();
    const bool is_text = field->cpp_type() == Field::CPPTYPE_STRING;
    const bool is_message = field->cpp_type() == Field::CPPTYPE_MESSAGE;
    const int count = is_list ? access.FieldSize(message, field) : access.HasField(message, field);
    if (is_list || count == 0) empty_.push_back({&message, field});
    const int considered = is_text || is_message ? kElementsConsidered : kNumbersConsidered;
    for (int i = 0; i < std::min(count, considered); ++i) {
      filled_.push_back({&message, field, is_list ? i : -1});
      if (is_text) {
        texts_.push_back(is_list ? access.GetRepeatedString(message, field, i)
                                 : access.GetString(message, field));
        if (Below(8) == 0) Remember(field, texts_.back());
      } else if (is_message && depth < kDeepest) {
        Message& inner = is_list ? *access.MutableRepeatedMessage(&message, field, i)
                                 : *access.MutableMessage(&message, field);
        if (Below(32) == 0) Remember(field, inner.SerializeAsString());
        Collect(inner, depth + 1);
      }
    }
  }
}

void FieldMutator::Remember(const Field* field, std::string value) {
  if (value.size() > kLongestRemembered) return;
  std::vector<std::string>& values = remembered_[field];
  if (std::ranges::find(values, value) != values.end()) return;
  if (values.size() < kRememberedPerField) {
    values.push_back(std::move(value));
  } else {
    values[Below(values.size())] = std::move(value);
  }
}

bool FieldMutator::Rearrange(const Place& place) {
  const auto& [owner, field, index] = place;
  const google::protobuf::Reflection& access = *owner->GetReflection();
  const size_t choice = Below(16);
  if (choice == 0) {
    access.ClearField(owner, field);
    return true;
  }
  if (index < 0 || choice > 3) return false;
  const int size = access.FieldSize(*owner, field);
  if (choice == 1) {
    access.SwapElements(owner, field, index, Below(size));
    return true;
  }
  for (int i = index; i + 1 < size; ++i) access.SwapElements(owner, field, i, i + 1);
  access.RemoveLast(owner, field);
  return true;
}

void FieldMutator::Change(const Place& place) {
  const auto& [owner, field, index] = place;
  const google::protobuf::Reflection& access = *owner->GetReflection();

#define APCC_CHANGE(Type, change)                                              \
  if (index >= 0) {                                                            \
    const auto value = change(access.GetRepeated##Type(*owner, field, index)); \
    access.SetRepeated##Type(owner, field, index, value);                      \
  } else if (field->is_repeated()) {                                           \
    access.Add##Type(owner, field, change({}));                                \
  } else {                                                                     \
    access.Set##Type(owner, field, change(access.Get##Type(*owner, field)));   \
  }                                                                            \
  return

  auto text = [&](std::string old) { return NewText(place.field, std::move(old)); };
  auto choice = [&](int old) {
    const google::protobuf::EnumDescriptor& type = *place.field->enum_type();
    if (!type.is_closed() && Below(8) == 0) return static_cast<int>(NewInteger(old));
    return type.value(Below(type.value_count()))->number();
  };
  auto flip = [](bool old) { return !old; };
  switch (field->cpp_type()) {
    case Field::CPPTYPE_INT32:
      APCC_CHANGE(Int32, NewInteger);
    case Field::CPPTYPE_INT64:
      APCC_CHANGE(Int64, NewInteger);
    case Field::CPPTYPE_UINT32:
      APCC_CHANGE(UInt32, NewInteger);
    case Field::CPPTYPE_UINT64:
      APCC_CHANGE(UInt64, NewInteger);
    case Field::CPPTYPE_DOUBLE:
      APCC_CHANGE(Double, NewReal);
    case Field::CPPTYPE_FLOAT:
      APCC_CHANGE(Float, NewReal);
    case Field::CPPTYPE_BOOL:
      APCC_CHANGE(Bool, flip);
    case Field::CPPTYPE_ENUM:
      APCC_CHANGE(EnumValue, choice);
    case Field::CPPTYPE_STRING:
      APCC_CHANGE(String, text);
    case Field::CPPTYPE_MESSAGE:
      ChangeMessage(place);
  }
#undef APCC_CHANGE
}

void FieldMutator::ChangeMessage(const Place& place) {
  const auto& [owner, field, index] = place;
  const google::protobuf::Reflection& access = *owner->GetReflection();
  if (index >= 0 && Below(2) == 0) {
    const Message& original = access.GetRepeatedMessage(*owner, field, index);
    access.AddMessage(owner, field)->CopyFrom(original);
    for (int i = access.FieldSize(*owner, field) - 1; i > index; --i) {
      access.SwapElements(owner, field, i, i - 1);
    }
    return;
  }
  Message& inner = index >= 0             ? *access.MutableRepeatedMessage(owner, field, index)
                   : field->is_repeated() ? *access.AddMessage(owner, field)
                                          : *access.MutableMessage(owner, field);
  const std::vector<std::string>& known = remembered_[field];
  if (known.empty() || !inner.ParseFromString(known[Below(known.size())])) inner.Clear();
}

int64_t FieldMutator::NewInteger(int64_t old) {
  const uint64_t bits = old;
  const uint64_t power = uint64_t{1} << Below(64);
  const std::array<uint64_t, 4> limits = {
      std::numeric_limits<int32_t>::max(),
      static_cast<uint64_t>(std::numeric_limits<int32_t>::min()),
      std::numeric_limits<int64_t>::max(),
      static_cast<uint64_t>(std::numeric_limits<int64_t>::min())};
  const std::array<uint64_t, 12> choices = {
      0,         bits + 1,  bits - 1,      bits * 2,         -bits,  Below(4),
      Below(20), -Below(5), -Below(2) - 1, power - Below(2), -power, limits[Below(limits.size())]};
  return static_cast<int64_t>(choices[Below(choices.size())]);
}

double FieldMutator::NewReal(double old) {
  using Limits = std::numeric_limits<double>;
  const std::array choices = {0.0,
                              1.0,
                              -old,
                              old / 2,
                              old * 3,
                              1e-30,
                              1e30,
                              -1e30,
                              1e-300,
                              Limits::max(),
                              Limits::infinity(),
                              Limits::quiet_NaN()};
  return choices[Below(choices.size())];
}

std::string FieldMutator::NewText(const Field* field, std::string old) {
  const std::vector<std::string>& known = remembered_[field];
  if (int64_t number = 0; absl::SimpleAtoi(old, &number) && Below(4) > 0) {
    return absl::StrCat(NewInteger(number));
  }
  const size_t choice = Below(3);
  if (choice == 0 && !known.empty()) return known[Below(known.size())];
  if (choice == 1 && !texts_.empty()) old = texts_[Below(texts_.size())];
  if (choice != 1 || texts_.empty()) {
    const size_t size = old.size();
    old.resize(size + 16);
    old.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(old.data()), size, old.size()));
  }
  // Invalid UTF-8 would only stop the parser, which the changes to bytes already try.
  if (field->type() == Field::TYPE_STRING) {
    for (char& letter : old) letter &= 0x7f;
  }
  return old;
}

}  // namespace apcc::fuzz
