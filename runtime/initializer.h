// The starting values of a whole tensor, of which a rank reads or computes only its own part.
#ifndef APCC_RUNTIME_INITIALIZER_H_
#define APCC_RUNTIME_INITIALIZER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/region.h"
#include "proto/tensor.pb.h"
#include "runtime/tensor.h"
#include "support/file.h"

namespace apcc::runtime {

// Several threads may read one at the same time.
class Initializer {
 public:
  virtual ~Initializer() = default;

  // The bytes of as many elements as `space` has room for, from the global index `first` on.
  // They are either stored already, or computed into `space`.
  virtual std::string_view Read(int64_t first, absl::Span<char> space) const = 0;
  // A stored value that is finite, and became infinite in `read`, which Read gave for `first`.
  virtual std::optional<double> FindOverflow(int64_t first, std::string_view read) const {
    return std::nullopt;
  }
  // Says that these elements have been read, so a file's pages need not stay in memory.
  virtual void Release(Run elements) const {}
};

// `owner` keeps `bytes` alive.
std::shared_ptr<const Initializer> StoredInitializer(ElementType type, std::string_view bytes,
                                                     std::shared_ptr<const void> owner);

// `bytes` are part of the file's contents.
std::shared_ptr<const Initializer> MappedInitializer(ElementType type, std::string_view bytes,
                                                     MappedFile file);

// Random values depend only on `seed`, the tensor's name and the global index. A file that is
// missing is looked for under the same name in `fallback_folder`, unless that is empty.
absl::StatusOr<std::shared_ptr<const Initializer>> InitializerFromSource(
    const TensorSpec& tensor, const proto::TensorSource& source, uint64_t seed,
    const std::string& fallback_folder);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_INITIALIZER_H_
