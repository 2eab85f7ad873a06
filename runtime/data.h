// Batches from safetensors files, which are mapped and never read whole.
//
//   ABSL_ASSIGN_OR_RETURN(DataFile data, DataFile::Open("text.safetensors", InputSpecs(plan)));
//   ABSL_RETURN_IF_ERROR(session.Step(data.Batch(step)));
//
// An input's rows run on from file to file, and make one or more global batches. Step k takes batch
// k, wrapping round. So a tensor of exactly the input's shape serves every step. For a scalar
// input, a list gives one value per step. Integers are widened to the input's type if that holds
// them all, and a boolean that is not 0 is true. Tensors that are not inputs are ignored.
#ifndef APCC_RUNTIME_DATA_H_
#define APCC_RUNTIME_DATA_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "runtime/data_column.h"
#include "runtime/safetensors.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

struct DataOptions {
  // Gives each epoch its own order of rows, the same for all inputs. A tensor that serves every
  // step and a list of scalars stay as they are.
  std::optional<uint64_t> shuffle_seed;
  // By input: the rows of a batch that this process uses, if not all. Others are not read, and a
  // batch may hold any bytes there.
  std::map<std::string, std::vector<Run>> own_rows;
};

class DataFile {
 public:
  // A path may be a folder, as in ExpandFolders. Fails if an input is missing, has another type or
  // shape, or has fewer rows than one batch, and if the inputs' rows cannot be paired.
  static absl::StatusOr<DataFile> Open(absl::Span<const std::string> paths,
                                       absl::Span<const TensorSpec> inputs,
                                       const DataOptions& options = {});
  static absl::StatusOr<DataFile> Open(const std::string& path,
                                       absl::Span<const TensorSpec> inputs);

  // The inputs of a step, counted from 0, whichever steps came before. The next call overwrites
  // them. Allocates nothing.
  const TensorViews& Batch(int64_t step);

  // The most whole batches that any input has, and at least 1.
  int64_t CountBatches() const;

  // If the step failed on an index outside its table, adds where the data has that value.
  absl::Status Explain(const absl::Status& failure, int64_t step) const;

  // Stretches from all over each input's rows, by which two sets of data can be told apart without
  // reading them whole.
  std::string Sample() const;
  // "64 rows of 'x' (checksum 1a2b3c4d), ...", whatever the batch size, the order and the files.
  std::string Identity() const;
  // "2 batches of 'x', 2 batches of 'y'", and how they are shuffled.
  std::string DescribeBatches() const;

  // Rows that fill no batch, and tensors that wrap round at different steps.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  DataFile() = default;
  absl::Status CheckFilesPair() const;
  absl::Status Shuffle(uint64_t seed);
  void ReviewRows();

  std::vector<SafetensorsFile> files_;
  std::vector<DataColumn> columns_;
  // Empty unless rows are shuffled.
  std::string shuffle_description_;
  TensorViews batch_;
  std::vector<std::string> warnings_;
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_DATA_H_
