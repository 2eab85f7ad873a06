// A kernel that is a fixed list of launches, each of one template of this folder's .cuh files.
#ifndef APCC_RUNTIME_CUDA_INDEXING_LAUNCH_LIST_H_
#define APCC_RUNTIME_CUDA_INDEXING_LAUNCH_LIST_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "runtime/cuda/kernel.h"

namespace apcc::cuda::indexing {

inline constexpr int kThreads = 256;
inline constexpr int64_t kWarp = 32;
// The items of a thread in ForEachItem of items.cuh.
inline constexpr int kItemsPerThread = 4;
// About as many as keep a large GPU busy. It is a constant, so the order of a sum depends on no
// GPU.
inline constexpr int64_t kBusyThreads = int64_t{1} << 17;

// The largest power of two, up to 16, that divides all.
int64_t VectorBytes(const std::vector<int64_t>& multiples);
// A type of that size and alignment.
std::string UnitType(int64_t bytes);

// Every parameter is 8 bytes wide.
struct Argument {
  enum class Kind : uint8_t { kNumber, kInput, kOutput, kScratch, kFault };

  static Argument Number(int64_t value) { return {"u64", Kind::kNumber, value}; }
  static Argument Null(const std::string& element) { return {element + "*", Kind::kNumber}; }
  static Argument Input(int input, const std::string& element) {
    return {"const " + element + "*", Kind::kInput, input};
  }
  static Argument Output(const std::string& element) { return {element + "*", Kind::kOutput}; }

  // Lets launches that read an input and scratch share a source.
  Argument ReadOnly() const {
    return {type.starts_with("const ") ? type : "const " + type, kind, value};
  }

  std::string type;
  Kind kind = Kind::kNumber;
  // The number, the input's index or the offset in scratch.
  int64_t value = 0;
};

struct Launch {
  // The kernel's name, and the file in this folder that has `function`.
  std::string name;
  std::string file;
  // Called as function<Shape>(arguments...).
  std::string function;
  // The members of Shape.
  std::string shape;
  std::vector<Argument> arguments;
  int64_t blocks = 0;
  int threads = kThreads;
  // How many blocks should fit a multiprocessor, which limits their registers.
  int resident_blocks = 1;
};

class LaunchList final : public Kernel {
 public:
  explicit LaunchList(Jit& jit) : jit_(jit) {}

  // Ignores a launch of no blocks.
  void Add(Launch launch);
  Argument Scratch(const std::string& element, int64_t bytes);
  // The fault, which a launch raises with an index that is not below `rows`.
  Argument IndexFault(ElementType index_type, int64_t rows);

  int64_t scratch_bytes() const override { return scratch_bytes_; }
  absl::Status Enqueue(const KernelCall& call) const override;
  bool checks_data() const override { return checked_.has_value(); }
  absl::Status Explain(int64_t value) const override;

 private:
  struct Step {
    const Function* function = nullptr;
    int64_t blocks = 0;
    std::vector<Argument> arguments;
  };
  struct CheckedIndices {
    ElementType type = proto::I64;
    int64_t rows = 0;
  };

  Jit& jit_;
  std::vector<Step> steps_;
  int64_t scratch_bytes_ = 0;
  std::optional<CheckedIndices> checked_;
};

}  // namespace apcc::cuda::indexing

#endif  // APCC_RUNTIME_CUDA_INDEXING_LAUNCH_LIST_H_
