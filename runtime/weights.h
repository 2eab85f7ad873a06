// Files whose tensors replace the starting values of a plan's parameters and buffers.
#ifndef APCC_RUNTIME_WEIGHTS_H_
#define APCC_RUNTIME_WEIGHTS_H_

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/region.h"
#include "runtime/initializer.h"
#include "runtime/tensor.h"
#include "runtime/weights_source.h"

namespace apcc::runtime {

// "'a', 'b', 'c' and 4 more".
std::string ListSome(absl::Span<const std::string> names);

class GivenWeights {
 public:
  // The paths are as in WeightsSource, and the rest as in RenameWeights.
  static absl::StatusOr<GivenWeights> Open(absl::Span<const std::string> paths,
                                           absl::Span<const std::string> renaming_rules,
                                           absl::Span<const std::string> model_names);

  // A tensor's values from the last source that has it, under its name or an alias, or else null.
  // f32, f16 and bf16 serve for each other. Fails on any other type or shape, and if two names of a
  // tied tensor hold different values in `own_part`, outside of which it reads nothing.
  absl::StatusOr<std::shared_ptr<const Initializer>> Claim(const TensorSpec& tensor,
                                                           absl::Span<const std::string> aliases,
                                                           const std::optional<Region>& own_part);

  // After every claim: fails if a source met none, and else gives warnings about the tensors that
  // the sources lack or have in excess.
  absl::StatusOr<std::vector<std::string>> Review() const;
  // Which tensors were widened or rounded.
  std::vector<std::string> Notes() const;
  // "'a' lacks 'w'", or "each of 'a', 'b' lacks 'w'".
  std::string SayLacking(absl::Span<const std::string> names) const;

 private:
  GivenWeights() = default;

  std::vector<WeightsSource> sources_;
  std::vector<std::string> model_names_;
  std::set<std::string> claimed_;
  std::vector<std::string> lacking_;
  std::vector<std::string> widened_;
  std::vector<std::string> rounded_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_WEIGHTS_H_
