// Names that differ only in their numbers, so that a table can give them one row.
//
//   NameFamily family;
//   for (std::string_view name : {"h.0.bias", "h.1.bias"}) family.Add(name);
//   family.Text();  // "h.{0..1}.bias"
#ifndef APCC_SUPPORT_NAMES_NAME_FAMILY_H_
#define APCC_SUPPORT_NAMES_NAME_FAMILY_H_

#include <cstdint>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace apcc {

class NameFamily {
 public:
  // The texts around a name's numbers.
  using Key = std::vector<std::string>;
  static Key KeyOf(std::string_view name);

  // All names must have the same key.
  void Add(std::string_view name);
  // Numbers that would make a long list are written "*".
  std::string Text() const;

 private:
  Key texts_ = {""};
  std::vector<std::set<int64_t>> numbers_;
};

}  // namespace apcc

#endif  // APCC_SUPPORT_NAMES_NAME_FAMILY_H_
