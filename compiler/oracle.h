// A slow, plain float64 interpreter of the one-device program, against which plans are checked.
// It ignores the job's meshes and annotations, and shares no kernel with a back end.
#ifndef APCC_COMPILER_ORACLE_H_
#define APCC_COMPILER_ORACLE_H_

#include <map>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "ir/layout/host_tensor.h"
#include "proto/job.pb.h"
#include "proto/program.pb.h"

namespace apcc {

using HostTensors = std::map<std::string, HostTensor>;

class Oracle {
 public:
  // `weights` holds the starting value of every parameter and buffer, by its first name.
  static absl::StatusOr<Oracle> Create(const proto::Program& program, const proto::Job& job,
                                       HostTensors weights);
  Oracle(Oracle&&) noexcept;
  Oracle& operator=(Oracle&&) noexcept;
  ~Oracle();

  // Runs one step, with the job's optimizer if it has one, and returns the outputs.
  absl::StatusOr<HostTensors> Step(const HostTensors& inputs);
  // Parameters, buffers and optimizer state, as they stand after the last step.
  const HostTensors& state() const;

 private:
  struct Data;
  explicit Oracle(std::unique_ptr<Data> data);

  std::unique_ptr<Data> data_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_ORACLE_H_
