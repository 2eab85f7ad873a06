// The rows of one input, as they run on through several files.
#ifndef APCC_RUNTIME_DATA_COLUMN_H_
#define APCC_RUNTIME_DATA_COLUMN_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/region.h"
#include "runtime/safetensors.h"
#include "runtime/tensor.h"

namespace apcc::runtime {

// A scalar counts as one row.
class DataColumn {
 public:
  // Takes the input's tensor from each file that has one. The files' mappings must outlast it.
  static absl::StatusOr<DataColumn> Find(const TensorSpec& input,
                                         absl::Span<const SafetensorsFile> files);

  // From now on, a batch may hold any bytes outside these of its rows.
  void ReadOnly(std::vector<Run> rows) { wanted_ = std::move(rows); }
  void Shuffle(uint64_t seed);

  const TensorSpec& input() const { return input_; }
  int64_t rows() const { return rows_; }
  int64_t batch_rows() const { return batch_rows_; }
  int64_t batches() const { return rows_ / batch_rows_; }
  // "'x' in 'a'", or "'x' in 'a' and 2 more files".
  std::string Where() const;

  // Lasts until the next call. Allocates nothing.
  std::string_view Batch(int64_t step);
  // Stretches from all over the rows, however they are cut into files.
  std::string Sample() const;
  // "'x' in row 7 of 'a'", if an integer in the rows that the step reads has this value.
  std::optional<std::string> Locate(int64_t value, int64_t step) const;

 private:
  struct Piece {
    std::string path;
    int64_t first_row = 0;
    std::string_view bytes;
    MappedFile file;
  };

  explicit DataColumn(const TensorSpec& input);
  absl::Status Append(const SafetensorsFile& file, const TensorView& stored);
  int64_t RowAt(int64_t step, int64_t place) const;
  const Piece& PieceOf(int64_t row) const;
  // From the row's start to its piece's end.
  std::string_view BytesFrom(int64_t row) const;
  void ReleaseEarlierBatches();
  void Convert(std::string_view stored, char* destination) const;

  TensorSpec input_;
  int64_t batch_rows_;
  int64_t row_elements_;
  std::vector<Run> wanted_;
  std::optional<uint64_t> shuffle_seed_;

  std::vector<Piece> pieces_;
  // Of the first piece, but for its bytes.
  TensorView stored_;
  int64_t row_bytes_ = 0;
  int64_t rows_ = 0;
  // About how much of the files has come into memory since it was last released.
  int64_t resident_bytes_ = 0;
  // Room for a batch. Pages that are never written take no memory.
  std::unique_ptr<char[]> gathered_;  // NOLINT(modernize-avoid-c-arrays)
};

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_DATA_COLUMN_H_
