// Compares a training run with PyTorch's, as tools/reference/matching.py does, without Python.
//
//   compare_run EXPECTED STEPS WEIGHTS
//
// EXPECTED is a file of export.py's, STEPS is what `apcc run --json` printed, and WEIGHTS is what
// it saved. Exits with 1 if they differ, and with 2 if they cannot be read.
#include <algorithm>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "runtime/safetensors.h"
#include "support/errors.h"
#include "support/file.h"

namespace apcc {
namespace {

using runtime::SafetensorsFile;
using runtime::TensorView;

std::vector<double> Values(const TensorView& tensor) {
  std::vector<double> values;
  for (size_t at = 0; at < tensor.bytes.size(); at += ByteWidth(tensor.type)) {
    values.push_back(LoadDouble(tensor.type, &tensor.bytes[at]));
  }
  return values;
}

absl::StatusOr<std::vector<double>> ReadLosses(const std::string& path) {
  ABSL_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  std::vector<double> losses;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    // NCCL logs to standard output too.
    if (!line.starts_with('{')) continue;
    const auto step = nlohmann::json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!step.contains("loss")) {
      return Invalid(path, " has a line without a loss: ", line);
    }
    losses.push_back(step["loss"].is_number() ? step["loss"].get<double>() : NAN);
  }
  return losses;
}

class Comparison {
 public:
  absl::Status CompareLosses(const SafetensorsFile& expected, const std::vector<double>& losses) {
    ABSL_ASSIGN_OR_RETURN(const TensorView tensor, expected.Get("losses"));
    const std::vector<double> want = Values(tensor);
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> limits,
                          Limits(expected, "losses", want.size()));
    if (losses.size() != want.size()) {
      Differs(absl::StrCat(losses.size(), " losses, where PyTorch has ", want.size()));
      return absl::OkStatus();
    }
    for (size_t step = 0; step < want.size(); ++step) {
      Check(absl::StrCat("the loss of step ", step), std::abs(losses[step] - want[step]),
            limits[step]);
    }
    return absl::OkStatus();
  }

  // `key` is "weight:" and the weight's names, of which the run needs only one.
  absl::Status CompareWeight(const SafetensorsFile& expected, std::string_view key,
                             const SafetensorsFile& weights) {
    ABSL_ASSIGN_OR_RETURN(const TensorView want, expected.Get(key));
    ABSL_ASSIGN_OR_RETURN(const std::vector<double> limit, Limits(expected, key, 1));
    std::vector<std::string> names = absl::StrSplit(absl::StripPrefix(key, "weight:"), ',');
    const std::string first = names[0];
    std::erase_if(names, [&](const std::string& name) { return !weights.Contains(name); });
    if (names.empty()) Differs(first + ": missing");
    for (const std::string& name : names) {
      ABSL_ASSIGN_OR_RETURN(const TensorView got, weights.Get(name));
      if (got.shape != want.shape) {
        Differs(absl::StrCat(name, ": ", TypeName(got.type, got.shape), ", not ",
                             TypeName(want.type, want.shape)));
        continue;
      }
      const std::vector<double> ours = Values(got);
      const std::vector<double> theirs = Values(want);
      double squares = 0;
      for (size_t i = 0; i < ours.size(); ++i) squares += std::pow(ours[i] - theirs[i], 2);
      Check(name, std::sqrt(squares), limit[0]);
    }
    return absl::OkStatus();
  }

  // Whether all matched.
  bool Conclude() const {
    if (differences_ > 0) return false;
    std::cout << absl::StrFormat(
        "%d losses and weights match PyTorch's; the worst is at %.2g of its limit\n", checks_,
        worst_);
    return true;
  }

 private:
  static absl::StatusOr<std::vector<double>> Limits(const SafetensorsFile& expected,
                                                    std::string_view key, size_t count) {
    ABSL_ASSIGN_OR_RETURN(const TensorView limits, expected.Get(absl::StrCat("limit:", key)));
    if (ElementCount(limits.shape) == count) return Values(limits);
    return Invalid(key, " should have ", count, " limits");
  }

  // NaN is over every limit.
  void Check(std::string_view what, double error, double limit) {
    ++checks_;
    if (error > 0) worst_ = std::max(worst_, error / limit);
    if (!(error <= limit))
      Differs(absl::StrFormat("%s: off by %.3g, over the limit of %.3g", what, error, limit));
  }
  void Differs(const std::string& how) {
    ++differences_;
    std::cout << how << '\n';
  }

  int checks_ = 0;
  int differences_ = 0;
  double worst_ = 0;
};

absl::StatusOr<bool> Matches(const std::string& expected_path, const std::string& steps_path,
                             const std::string& weights_path) {
  ABSL_ASSIGN_OR_RETURN(const SafetensorsFile expected, SafetensorsFile::Open(expected_path));
  ABSL_ASSIGN_OR_RETURN(const std::vector<double> losses, ReadLosses(steps_path));
  ABSL_ASSIGN_OR_RETURN(const SafetensorsFile weights, SafetensorsFile::Open(weights_path));
  Comparison comparison;
  ABSL_RETURN_IF_ERROR(comparison.CompareLosses(expected, losses));
  for (const std::string& key : expected.Names()) {
    if (!key.starts_with("weight:")) continue;
    ABSL_RETURN_IF_ERROR(comparison.CompareWeight(expected, key, weights));
  }
  return comparison.Conclude();
}

}  // namespace
}  // namespace apcc

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: compare_run EXPECTED STEPS WEIGHTS\n";
    return 2;
  }
  const absl::StatusOr<bool> matches = apcc::Matches(argv[1], argv[2], argv[3]);
  if (matches.ok()) return *matches ? 0 : 1;
  std::cerr << "compare_run: " << matches.status().message() << '\n';
  return 2;
}
