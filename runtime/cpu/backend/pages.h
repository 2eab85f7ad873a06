// Memory straight from the kernel, in huge pages where it gives them.
#ifndef APCC_RUNTIME_CPU_BACKEND_PAGES_H_
#define APCC_RUNTIME_CPU_BACKEND_PAGES_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"

namespace apcc::cpu {

class Pages {
 public:
  // Zeroed and page-aligned. Touching the page after the last one faults.
  static absl::StatusOr<Pages> Allocate(int64_t bytes);

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* mapping) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace apcc::cpu

#endif  // APCC_RUNTIME_CPU_BACKEND_PAGES_H_
