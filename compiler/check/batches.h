// The inputs of a check, step by step: from a file, from the caller, or made up.
#ifndef APCC_COMPILER_CHECK_BATCHES_H_
#define APCC_COMPILER_CHECK_BATCHES_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/check/check.h"
#include "compiler/check/synthetic_inputs.h"
#include "runtime/data.h"

namespace apcc {

class Batches {
 public:
  // `options` must outlive the result.
  static absl::StatusOr<Batches> Open(const proto::Program& program, const proto::Job& job,
                                      const plan::Plan& plan, const CheckOptions& options);

  // Rounded to each input's type, so that both sides get the very same values. Inputs that are made
  // up are new on every call.
  NamedTensors At(int64_t step);

  // Null unless inputs are made up.
  SyntheticInputs* synthetic() { return synthetic_ ? &*synthetic_ : nullptr; }
  std::vector<std::string> warnings() const;

 private:
  explicit Batches(const std::vector<NamedTensors>& given) : given_(&given) {}

  std::optional<runtime::DataFile> file_;
  std::optional<SyntheticInputs> synthetic_;
  const std::vector<NamedTensors>* given_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_CHECK_BATCHES_H_
