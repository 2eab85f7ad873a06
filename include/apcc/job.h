// What to make of a model: meshes, annotations, optimizer and cluster. share/apcc/proto/job.proto
// describes every field.
//
//   Job job;
//   job.BindDim("batch", 64);
//   absl::Status status = job.Set({{"--mesh", "dp=2,tp=2"}, {"--optimizer", "adamw"}});
//   job.Shard("*.c_fc.weight", "_,tp");
#ifndef APCC_JOB_H_
#define APCC_JOB_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "apcc/flags.h"
#include "apcc/status.h"

namespace apcc::api {

struct Axis {
  std::string name;
  int64_t size = 1;
};

// By default: inference on one rank. It is checked as a whole when it is compiled.
class Job {
 public:
  struct Data;

  Job();
  Job(const Job& other);
  Job& operator=(const Job& other);
  ~Job();

  // Text proto or JSON, in a file or in a string.
  static absl::StatusOr<Job> Load(const std::string& path);
  static absl::StatusOr<Job> Parse(std::string_view text);
  std::string ToText() const;
  // Whether it has an optimizer.
  bool trains() const;

  // Any flags of `apcc compile` that describe the job, but --job. On failure, nothing has changed.
  absl::Status Set(const Flags& flags);

  void BindDim(std::string_view name, int64_t size);
  // Outermost axis first. Default ranks: 0, 1, 2... The first mesh is every annotation's default.
  void AddMesh(std::string_view name, const std::vector<Axis>& axes,
               const std::vector<int64_t>& ranks = {});
  // Fixes the layout of the values whose names match the glob. `spec` has an entry per dimension:
  // an axis, a+b, _ (whole) or ? (the compiler's choice). The last match wins.
  void Shard(std::string_view pattern, std::string_view spec, std::string_view mesh = "");
  // Fixes where the nodes whose ids match run, and a spec for each input and output. An empty or
  // missing one is left to the compiler.
  void AnnotateOp(std::string_view pattern, const std::vector<std::string>& operands,
                  const std::vector<std::string>& results, std::string_view mesh = "");

  // The plan gives the loss and each trained parameter's gradient, as the output "NAME:gradient",
  // and updates no parameter.
  void ReturnGradients();
  // Each map and reduction is an instruction by itself, and no matmul has an epilogue.
  void DisableFusion();
  // Leaves "attention" or "routed_matmul" as the primitives that it is made of. Softmax, the norms,
  // losses, dropout and optimizers always are.
  void Decompose(std::string_view composite);

  const Data& data() const { return *data_; }

 private:
  std::unique_ptr<Data> data_;
};

}  // namespace apcc::api

#endif  // APCC_JOB_H_
