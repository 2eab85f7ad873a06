// The unit of work that back ends and transports give to the executor.
#ifndef APCC_RUNTIME_TASK_H_
#define APCC_RUNTIME_TASK_H_

#include <cstddef>
#include <vector>

#include "absl/status/status.h"

namespace apcc::runtime {

// A back end's own handle of a stream, such as a cudaStream_t. It is null on the CPU, where a
// stream is the calling thread.
using StreamHandle = void*;

// The address of the first element of each of an instruction's views, in the device's memory.
struct Operands {
  std::vector<const std::byte*> inputs;
  std::vector<std::byte*> outputs;
};

// An instruction, prepared once and issued many times, always on the same stream.
class Task {
 public:
  virtual ~Task() = default;

  // Does the work, or enqueues it on `stream`. Allocates nothing, unless it fails.
  virtual absl::Status Issue(const Operands& operands, StreamHandle stream) = 0;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TASK_H_
