// A verified program for every rank. Compile makes one, and a Session or the caller's own executor
// runs it.
#ifndef APCC_PLAN_H_
#define APCC_PLAN_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "apcc/rank_program.h"
#include "apcc/status.h"
#include "apcc/tensor.h"

namespace apcc::api {

// A tensor that the outside can see or must supply, as a whole.
struct TensorInfo {
  enum class Role : uint8_t {
    kInput,
    kOutput,
    // An output that describes the step, such as the gradients' norm.
    kStatistic,
    kParameter,
    kBuffer,
    // Optimizer state, rates, the state of random numbers, and constants.
    kInternal,
  };

  std::string name;
  // The other names of a tied parameter.
  std::vector<std::string> aliases;
  Role role = Role::kInput;
  DLDataType type = kF32;
  Shape shape;
  // As in "[768, 3*768{tp}]".
  std::string layout;
  bool trained = false;
  bool is_loss = false;
};

// Consecutive elements of a whole tensor, in row-major order.
struct Stretch {
  int64_t first = 0;
  int64_t count = 0;
  // It only fills up a short micro-batch. Write it, but do not read it back.
  bool repeats = false;
};

// Where parameters and buffers get their first values.
struct Start {
  // For those that start at random, and for dropout.
  uint64_t seed = 0;
  // Safetensors files or Hugging Face folders, in place of the model's own values. Later ones win.
  std::vector<std::string> weights;
};

// Immutable and cheap to copy.
class Plan {
 public:
  struct Data;
  explicit Plan(std::shared_ptr<const Data> data) : data_(std::move(data)) {}

  // These two verify it.
  static absl::StatusOr<Plan> Load(const std::string& path);
  static absl::StatusOr<Plan> Parse(std::string_view bytes);
  // Atomically. It names the files of the model's weights, and does not hold them.
  absl::Status Save(const std::string& path) const;
  std::string Serialize() const;

  int64_t world_size() const;
  const std::vector<TensorInfo>& tensors() const;
  // Whether it trains, and holds a forward pass for Session::Evaluate too.
  bool has_evaluation() const;
  // What the user should know about how the model was compiled.
  const std::vector<std::string>& notes() const;
  // The job that compiles to this plan, for Job::Parse.
  std::string JobText() const;
  // As `apcc show` prints it.
  absl::StatusOr<std::string> ToText(std::optional<int64_t> rank = std::nullopt) const;

  // The rest is for an executor of the caller's own. `tensor` is an index in tensors().

  absl::StatusOr<RankProgram> ProgramOf(int64_t rank) const;
  // What the rank's shard consists of, in order. Empty if it has none.
  absl::StatusOr<std::vector<Stretch>> StretchesOf(int tensor, int64_t rank) const;
  // By tensor, the first values of each shard that the rank's start-up loads.
  absl::StatusOr<std::map<int, Tensor>> StartingShards(int64_t rank, const Start& start = {}) const;

  const Data& data() const { return *data_; }

 private:
  std::shared_ptr<const Data> data_;
};

}  // namespace apcc::api

#endif  // APCC_PLAN_H_
