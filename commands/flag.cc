#include "commands/flag.h"

#include <cmath>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "support/byte_size.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::cli {

Flag SwitchFlag(FlagText text, bool& target) {
  return {std::move(text), Flag::Kind::kSwitch, [&target](const std::string&) {
            target = true;
            return absl::OkStatus();
          }};
}

Flag TextFlag(FlagText text, std::string& target) {
  return {std::move(text), Flag::Kind::kOptional, [&target](const std::string& value) {
            if (value.empty()) return Invalid("the value is empty");
            target = value;
            return absl::OkStatus();
          }};
}

Flag RequiredFlag(FlagText text, std::string& target) {
  Flag flag = TextFlag(std::move(text), target);
  flag.kind = Flag::Kind::kRequired;
  return flag;
}

Flag RepeatedFlag(FlagText text, std::vector<std::string>& target) {
  return {std::move(text), Flag::Kind::kRepeated, [&target](const std::string& value) {
            target.push_back(value);
            return absl::OkStatus();
          }};
}

Flag IntegerFlag(FlagText text, std::optional<int64_t>& target, int64_t least, int64_t most) {
  return {std::move(text), Flag::Kind::kOptional, [&target, least, most](const std::string& value) {
            int64_t number = 0;
            if (absl::SimpleAtoi(value, &number) && number >= least && number <= most) {
              target = number;
              return absl::OkStatus();
            }
            const bool bounded = most < std::numeric_limits<int64_t>::max();
            return Invalid(Quoted(value), " is not a whole number from ", least,
                           bounded ? absl::StrCat(" to ", most) : " up");
          }};
}

Flag NumberFlag(FlagText text, std::optional<double>& target) {
  return {std::move(text), Flag::Kind::kOptional, [&target](const std::string& value) {
            double number = 0;
            if (!absl::SimpleAtod(value, &number) || !std::isfinite(number)) {
              return Invalid(Quoted(value), " is not a finite number");
            }
            target = number;
            return absl::OkStatus();
          }};
}

Flag SizeFlag(FlagText text, std::optional<int64_t>& target) {
  return {std::move(text), Flag::Kind::kOptional,
          [&target](const std::string& value) -> absl::Status {
            ABSL_ASSIGN_OR_RETURN(target, ByteSizeFromText(value));
            return absl::OkStatus();
          }};
}

Flag JsonFlag(bool& target) {
  return SwitchFlag({"--json", "", "Print only JSON on standard output"}, target);
}

}  // namespace apcc::cli
