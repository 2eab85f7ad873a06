#include "runtime/data_column.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <iterator>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "runtime/data_shuffle.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

absl::Span<const int64_t> RowShape(const Shape& shape) {
  return absl::MakeConstSpan(shape).subspan(shape.empty() ? 0 : 1);
}

int64_t RowCount(const Shape& shape) { return shape.empty() ? 1 : shape.front(); }

bool IsInteger(ElementType type) { return !IsFloat(type) && type != proto::BOOL; }

bool Widens(ElementType from, ElementType to) {
  return IsInteger(from) && IsInteger(to) && ByteWidth(from) < ByteWidth(to) &&
         (IsUnsigned(from) || !IsUnsigned(to));
}

std::string AndMore(const std::string& path, size_t files) {
  if (files == 1) return Quoted(path);
  return absl::StrCat(Quoted(path), " and ", files - 1, files == 2 ? " more file" : " more files");
}

absl::Status Mismatch(const std::string& where, const TensorView& stored, const TensorSpec& input,
                      std::string_view advice) {
  return Invalid(where, " is ", TypeName(stored.type, stored.shape), ", but a step takes ",
                 TypeName(input.type, input.shape), "; ", advice);
}

absl::Status Missing(const TensorSpec& input, absl::Span<const SafetensorsFile> files) {
  return absl::NotFoundError(absl::StrCat(
      AndMore(files.front().path(), files.size()), files.size() == 1 ? " has" : " have",
      " no tensor for the input ", Quoted(input.name), ", ", TypeName(input.type, input.shape),
      DidYouMean(input.name, files.front().Names())));
}

// Keeps the kernel from reading the neighbours of each page too. It is only advice.
void ExpectRandomAccess(std::string_view bytes) {
  const size_t before = reinterpret_cast<uintptr_t>(bytes.data()) % getpagesize();
  madvise(const_cast<char*>(bytes.data() - before), before + bytes.size(), MADV_RANDOM);
}

}  // namespace

DataColumn::DataColumn(const TensorSpec& input)
    : input_(input),
      batch_rows_(std::max<int64_t>(RowCount(input.shape), 1)),
      row_elements_(ElementCount(input.shape) / batch_rows_),
      wanted_({{0, batch_rows_}}) {}

absl::StatusOr<DataColumn> DataColumn::Find(const TensorSpec& input,
                                            absl::Span<const SafetensorsFile> files) {
  DataColumn column(input);
  for (const SafetensorsFile& file : files) {
    if (!file.Contains(input.name)) continue;
    ABSL_ASSIGN_OR_RETURN(const TensorView stored, file.Get(input.name));
    ABSL_RETURN_IF_ERROR(column.Append(file, stored));
  }
  if (column.pieces_.empty()) return Missing(input, files);
  if (RowCount(input.shape) == 0) column.rows_ = 1;
  if (column.rows_ < column.batch_rows_) {
    TensorView all = column.stored_;
    all.shape.front() = column.rows_;
    return Mismatch(column.Where(), all, input,
                    "it has fewer rows than one batch, so add rows or compile a smaller batch");
  }
  // NOLINTNEXTLINE(modernize-avoid-c-arrays)
  column.gathered_ = std::make_unique_for_overwrite<char[]>(input.bytes());
  return column;
}

absl::Status DataColumn::Append(const SafetensorsFile& file, const TensorView& stored) {
  const std::string& path = file.path();
  const std::string where = absl::StrCat(Quoted(input_.name), " in ", Quoted(path));
  if (pieces_.empty()) {
    stored_ = {stored.type, stored.shape};
    row_bytes_ = row_elements_ * ByteWidth(stored.type);
  } else if (stored.type != stored_.type || stored.shape.size() != stored_.shape.size() ||
             RowShape(stored.shape) != RowShape(stored_.shape)) {
    return Invalid(where, " is ", TypeName(stored.type, stored.shape), ", but in ",
                   Quoted(pieces_.front().path), " it is ", TypeName(stored_.type, stored_.shape),
                   "; files may differ only in their numbers of rows");
  } else if (stored.shape.empty()) {
    if (stored.bytes == pieces_.front().bytes) return absl::OkStatus();
    return Invalid(where, " differs from that in ", Quoted(pieces_.front().path),
                   ", but a scalar serves every step; for a value per step, store lists");
  }
  if (stored.type != input_.type && !Widens(stored.type, input_.type)) {
    return Mismatch(where, stored, input_, "convert it to " + TypeName(input_.type));
  }
  if (stored.shape != input_.shape) {
    if (stored.shape.empty() || RowShape(stored.shape) != RowShape(input_.shape)) {
      return Mismatch(where, stored, input_, "only the first dimension may differ");
    }
    if (RowCount(input_.shape) == 0) {
      return Mismatch(where, stored, input_, "an empty input must have exactly its shape");
    }
  }
  pieces_.push_back({path, rows_, stored.bytes, file.mapping()});
  // Rows without elements take no bytes, so a header can claim any number of them.
  if (__builtin_add_overflow(rows_, RowCount(stored.shape), &rows_)) {
    return Mismatch(where, stored, input_, "the files have too many rows to count");
  }
  return absl::OkStatus();
}

void DataColumn::Shuffle(uint64_t seed) {
  shuffle_seed_ = seed;
  // A longer row gains more from reading ahead than it loses.
  constexpr int64_t kShortRowBytes = int64_t{32} << 10;
  if (row_bytes_ > kShortRowBytes) return;
  for (const Piece& piece : pieces_) ExpectRandomAccess(piece.bytes);
}

std::string DataColumn::Where() const {
  return absl::StrCat(Quoted(input_.name), " in ", AndMore(pieces_.front().path, pieces_.size()));
}

int64_t DataColumn::RowAt(int64_t step, int64_t place) const {
  const int64_t position = step % batches() * batch_rows_ + place;
  return shuffle_seed_ ? ShuffledRow(*shuffle_seed_, step / batches(), position, rows_) : position;
}

const DataColumn::Piece& DataColumn::PieceOf(int64_t row) const {
  return *std::prev(std::ranges::upper_bound(pieces_, row, {}, &Piece::first_row));
}

std::string_view DataColumn::BytesFrom(int64_t row) const {
  const Piece& piece = PieceOf(row);
  return piece.bytes.substr((row - piece.first_row) * row_bytes_);
}

void DataColumn::Convert(std::string_view stored, char* destination) const {
  if (input_.type == proto::BOOL) {
    std::ranges::transform(stored, destination, [](char byte) { return byte != 0; });
  } else if (input_.type == stored_.type) {
    std::ranges::copy(stored, destination);
  } else {
    const int64_t from = ByteWidth(stored_.type);
    const int64_t to = ByteWidth(input_.type);
    for (int64_t i = 0; i < row_elements_; ++i) {
      StoreInt(input_.type, LoadInt(stored_.type, &stored[i * from]), destination + i * to);
    }
  }
}

void DataColumn::ReleaseEarlierBatches() {
  // Data that is smaller stays. Releasing takes time for every page, whether it was read or not.
  constexpr int64_t kLeastBytes = 8 << 20;
  constexpr int64_t kReleasesPerEpoch = 256;
  const int64_t total = rows_ * row_bytes_;
  if (batches() < 2 || total < kLeastBytes) return;
  if (resident_bytes_ > std::max(kLeastBytes, total / kReleasesPerEpoch)) {
    for (const Piece& piece : pieces_) piece.file.Release(piece.bytes);
    resident_bytes_ = 0;
  }
  resident_bytes_ += batch_rows_ * (row_bytes_ + (shuffle_seed_ ? getpagesize() : 0));
}

std::string_view DataColumn::Batch(int64_t step) {
  ReleaseEarlierBatches();
  const int64_t row_bytes = row_elements_ * ByteWidth(input_.type);
  const size_t batch_bytes = batch_rows_ * row_bytes;
  if (!shuffle_seed_ && input_.type == stored_.type && input_.type != proto::BOOL) {
    const std::string_view in_place = BytesFrom(RowAt(step, 0)).substr(0, batch_bytes);
    if (in_place.size() == batch_bytes) return in_place;
  }
  for (const Run& run : wanted_) {
    for (int64_t place = run.start; place < run.start + run.length; ++place) {
      Convert(BytesFrom(RowAt(step, place)).substr(0, row_bytes_),
              gathered_.get() + place * row_bytes);
    }
  }
  return {gathered_.get(), batch_bytes};
}

std::string DataColumn::Sample() const {
  constexpr int64_t kStretches = 16;
  constexpr int64_t kStretchBytes = 4096;
  const int64_t bytes = rows_ * row_bytes_;
  std::string sample;
  for (int64_t start = 0; start < bytes; start += std::max(bytes / kStretches, kStretchBytes)) {
    const int64_t end = std::min(start + kStretchBytes, bytes);
    for (int64_t at = start; at < end;) {
      const std::string_view part = BytesFrom(at / row_bytes_).substr(at % row_bytes_, end - at);
      sample += part;
      // Reading one page may have mapped megabytes around it.
      PieceOf(at / row_bytes_).file.Release(part);
      at += std::ssize(part);
    }
  }
  return sample;
}

std::optional<std::string> DataColumn::Locate(int64_t value, int64_t step) const {
  if (!IsInteger(stored_.type)) return std::nullopt;
  const int64_t width = ByteWidth(stored_.type);
  for (const Run& run : wanted_) {
    for (int64_t place = run.start; place < run.start + run.length; ++place) {
      const int64_t row = RowAt(step, place);
      const std::string_view bytes = BytesFrom(row);
      for (int64_t at = 0; at < row_bytes_; at += width) {
        if (LoadInt(stored_.type, &bytes[at]) != value) continue;
        const Piece& piece = PieceOf(row);
        return absl::StrCat(Quoted(input_.name), " in row ", row - piece.first_row, " of ",
                            Quoted(piece.path));
      }
    }
  }
  return std::nullopt;
}

}  // namespace apcc::runtime
