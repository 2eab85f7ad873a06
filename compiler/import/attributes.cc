#include "compiler/import/attributes.h"

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

using Attribute = proto::Node::Attribute;

int ValueCount(const Attribute& attribute) {
  return attribute.ints_size() + attribute.floats_size() + int{attribute.has_text()} +
         int{attribute.has_tensor()};
}

}  // namespace

bool Attributes::Has(std::string_view name) const {
  return absl::c_any_of(node_.attributes(),
                        [&](const Attribute& attribute) { return attribute.name() == name; });
}

int64_t Attributes::Int(std::string_view name, int64_t absent) {
  const Attribute* found = Find(name);
  if (found == nullptr) return absent;
  const bool is_valid = ValueCount(*found) == 1 && found->ints_size() == 1;
  return Expect(*found, is_valid, "one integer") ? found->ints(0) : absent;
}

bool Attributes::Flag(std::string_view name, bool absent) { return Int(name, absent ? 1 : 0) != 0; }

double Attributes::Float(std::string_view name, double absent) {
  if (!Has(name)) return absent;
  const std::vector<double> values = Floats(name);
  return Expect(*Find(name), values.size() == 1, "one number") ? values.front() : absent;
}

std::vector<int64_t> Attributes::Ints(std::string_view name) {
  const Attribute* found = Find(name);
  if (found == nullptr || !Expect(*found, ValueCount(*found) == found->ints_size(), "integers")) {
    return {};
  }
  return {found->ints().begin(), found->ints().end()};
}

std::vector<double> Attributes::Floats(std::string_view name) {
  const Attribute* found = Find(name);
  if (found == nullptr) return {};
  if (ValueCount(*found) == found->ints_size()) return {found->ints().begin(), found->ints().end()};
  if (!Expect(*found, ValueCount(*found) == found->floats_size(), "numeric")) return {};
  return {found->floats().begin(), found->floats().end()};
}

std::string_view Attributes::Text(std::string_view name) {
  const Attribute* found = Find(name);
  if (found == nullptr) return {};
  const bool is_valid = ValueCount(*found) == 1 && found->has_text();
  return Expect(*found, is_valid, "text") ? found->text() : std::string_view();
}

std::string_view Attributes::Choice(std::string_view name,
                                    std::initializer_list<std::string_view> supported) {
  const Attribute* found = Find(name);
  if (found != nullptr && Expect(*found, ValueCount(*found) == 1 && found->has_text(), "text")) {
    if (absl::c_linear_search(supported, found->text())) return found->text();
    status_.Update(absl::UnimplementedError(absl::StrCat(name, "=", Quoted(found->text()),
                                                         " is not supported; apcc has ",
                                                         absl::StrJoin(supported, ", "))));
  }
  return *supported.begin();
}

const proto::Literal* Attributes::Tensor(std::string_view name) {
  const Attribute* found = Find(name);
  if (found == nullptr) return nullptr;
  const bool is_valid = ValueCount(*found) == 1 && found->has_tensor();
  return Expect(*found, is_valid, "a tensor") ? &found->tensor() : nullptr;
}

absl::Status Attributes::Check() const {
  if (!status_.ok()) return status_;
  for (int i = 0; i < node_.attributes_size(); ++i) {
    if (!read_[i]) {
      return absl::UnimplementedError(
          absl::StrCat("the attribute ", Quoted(node_.attributes(i).name()), " is not supported"));
    }
  }
  return absl::OkStatus();
}

const Attribute* Attributes::Find(std::string_view name) {
  const Attribute* found = nullptr;
  for (int i = 0; i < node_.attributes_size(); ++i) {
    if (node_.attributes(i).name() != name) continue;
    Expect(node_.attributes(i), found == nullptr, "given only once");
    found = &node_.attributes(i);
    read_[i] = true;
  }
  return found;
}

bool Attributes::Expect(const Attribute& attribute, bool is_valid, std::string_view expected) {
  if (!is_valid) {
    status_.Update(Invalid("the attribute ", Quoted(attribute.name()), " must be ", expected));
  }
  return is_valid;
}

}  // namespace apcc
