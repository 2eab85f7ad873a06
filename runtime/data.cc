#include "runtime/data.h"

#include <algorithm>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "runtime/checksum.h"
#include "runtime/data_files.h"
#include "runtime/index_error.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

bool IsScalar(const DataColumn& column) { return column.input().shape.empty(); }

bool HasRowsToShuffle(const DataColumn& column) {
  return !IsScalar(column) && column.rows() > column.batch_rows();
}

// Describes the first file in which two inputs that are no scalars have unequal numbers of rows.
std::optional<std::string> FirstUnevenFile(absl::Span<const SafetensorsFile> files,
                                           const DataColumn& a, const DataColumn& b) {
  for (const SafetensorsFile& file : files) {
    if (!file.Contains(a.input().name) || !file.Contains(b.input().name)) continue;
    const int64_t of_a = file.Get(a.input().name)->shape.front();
    const int64_t of_b = file.Get(b.input().name)->shape.front();
    if (of_a == of_b) continue;
    return absl::StrCat(Quoted(file.path()), " has ", of_a, " rows of ", Quoted(a.input().name),
                        " but ", of_b, " of ", Quoted(b.input().name));
  }
  return std::nullopt;
}

// Why one order of rows cannot serve both inputs.
std::optional<std::string> WhyUnpaired(absl::Span<const SafetensorsFile> files, const DataColumn& a,
                                       const DataColumn& b) {
  if (std::optional<std::string> uneven = FirstUnevenFile(files, a, b)) return uneven;
  if (a.rows() != b.rows()) {
    return absl::StrCat(a.Where(), " has ", a.rows(), " rows, and ", b.Where(), " has ", b.rows());
  }
  if (a.batch_rows() == b.batch_rows()) return std::nullopt;
  return absl::StrCat("a step takes ", a.batch_rows(), " rows of ", a.Where(), ", and ",
                      b.batch_rows(), " of ", b.Where());
}

}  // namespace

absl::StatusOr<DataFile> DataFile::Open(const std::string& path,
                                        absl::Span<const TensorSpec> inputs) {
  return Open(absl::MakeConstSpan(&path, 1), inputs);
}

absl::StatusOr<DataFile> DataFile::Open(absl::Span<const std::string> paths,
                                        absl::Span<const TensorSpec> inputs,
                                        const DataOptions& options) {
  if (paths.empty()) return Invalid("no file of data is given");
  DataFile data;
  ABSL_ASSIGN_OR_RETURN(const std::vector<std::string> files, ExpandFolders(paths));
  for (const std::string& path : files) {
    ABSL_ASSIGN_OR_RETURN(SafetensorsFile file,
                          SafetensorsFile::Open(path, SafetensorsFile::Booleans::kUnchecked));
    data.files_.push_back(std::move(file));
  }
  for (const TensorSpec& input : inputs) {
    ABSL_ASSIGN_OR_RETURN(DataColumn column, DataColumn::Find(input, data.files_));
    if (const auto own = options.own_rows.find(input.name); own != options.own_rows.end()) {
      column.ReadOnly(own->second);
    }
    data.columns_.push_back(std::move(column));
    data.batch_[input.name] = {input.type, input.shape};
  }
  ABSL_RETURN_IF_ERROR(data.CheckFilesPair());
  if (options.shuffle_seed) ABSL_RETURN_IF_ERROR(data.Shuffle(*options.shuffle_seed));
  data.ReviewRows();
  return data;
}

// Inputs that share one file must share all of theirs, or else later rows would pair wrongly.
absl::Status DataFile::CheckFilesPair() const {
  std::map<std::string, const SafetensorsFile*> first_files;
  for (const SafetensorsFile& file : files_) {
    bool is_used = columns_.empty();
    for (const auto& [name, view] : batch_) {
      if (!file.Contains(name)) continue;
      is_used = true;
      const SafetensorsFile* first = first_files.try_emplace(name, &file).first->second;
      for (const auto& [other, other_view] : batch_) {
        if (file.Contains(other) == first->Contains(other)) continue;
        const auto [with, without] =
            file.Contains(other) ? std::pair(&file, first) : std::pair(first, &file);
        return Invalid(Quoted(without->path()), " has ", Quoted(name), " but lacks ", Quoted(other),
                       ", while ", Quoted(with->path()), " has both; add it, or give ",
                       Quoted(other), " files of its own");
      }
    }
    if (!is_used) {
      return Invalid(Quoted(file.path()), " has no tensor for any input, such as ",
                     Quoted(columns_.front().input().name), "; leave it out of the data");
    }
  }
  return absl::OkStatus();
}

absl::Status DataFile::Shuffle(uint64_t seed) {
  const auto first = std::ranges::find_if(columns_, HasRowsToShuffle);
  if (first == columns_.end()) {
    warnings_.emplace_back("no input has more rows than one batch, so --shuffle does nothing");
    return absl::OkStatus();
  }
  for (DataColumn& column : columns_) {
    // A single batch with as many rows as the others' may well belong to those rows.
    const bool is_batched = !IsScalar(column) && column.batch_rows() == first->batch_rows();
    if (!HasRowsToShuffle(column) && !is_batched) continue;
    if (const std::optional<std::string> why = WhyUnpaired(files_, *first, column)) {
      return Invalid("--shuffle needs the same rows of every input, but ", *why);
    }
    column.Shuffle(seed);
  }
  shuffle_description_ = absl::StrCat(", shuffled from ", first->rows(), " rows by seed ", seed);
  return absl::OkStatus();
}

void DataFile::ReviewRows() {
  const DataColumn* first = nullptr;
  for (const DataColumn& column : columns_) {
    if (const int64_t left = column.rows() % column.batch_rows(); left != 0) {
      warnings_.push_back(
          absl::StrCat(column.Where(), " has ", column.rows(), " rows, and batches of ",
                       column.batch_rows(), " leave the last ", left, " unused",
                       shuffle_description_.empty() ? "" : " in each epoch's order"));
    }
    if (column.batches() == 1) continue;
    if (first == nullptr) first = &column;
    if (column.batches() != first->batches()) {
      warnings_.push_back(absl::StrCat(
          "the data holds ", first->batches(), " batches of ", Quoted(first->input().name), " but ",
          column.batches(), " of ", column.Where(), ", so they wrap round at different steps"));
    } else if (files_.size() > 1 && !IsScalar(column) && !IsScalar(*first) &&
               column.batch_rows() == first->batch_rows()) {
      if (const std::optional<std::string> uneven = FirstUnevenFile(files_, *first, column)) {
        warnings_.push_back(*uneven + ", so rows of different files are paired");
      }
    }
  }
}

const TensorViews& DataFile::Batch(int64_t step) {
  for (DataColumn& column : columns_) batch_.at(column.input().name).bytes = column.Batch(step);
  return batch_;
}

int64_t DataFile::CountBatches() const {
  int64_t count = 1;
  for (const DataColumn& column : columns_) count = std::max(count, column.batches());
  return count;
}

absl::Status DataFile::Explain(const absl::Status& failure, int64_t step) const {
  const std::optional<int64_t> index = IndexThatFailed(failure);
  if (!index) return failure;
  std::vector<std::string> places;
  for (const DataColumn& column : columns_) {
    if (auto place = column.Locate(*index, step)) places.push_back(*std::move(place));
  }
  if (places.empty()) return failure;
  return {failure.code(), absl::StrCat(failure.message(), ": that value is in ",
                                       absl::StrJoin(places, ", and in "))};
}

std::string DataFile::Sample() const {
  std::string sample;
  for (const DataColumn& column : columns_) sample += column.Sample();
  return sample;
}

std::string DataFile::Identity() const {
  std::map<std::string, std::string> by_name;
  for (const DataColumn& column : columns_) {
    by_name[column.input().name] =
        absl::StrCat(column.rows(), column.rows() == 1 ? " row of " : " rows of ",
                     Quoted(column.input().name), " (checksum ", Checksum(column.Sample()), ")");
  }
  return absl::StrJoin(by_name, ", ",
                       [](std::string* out, const auto& entry) { *out += entry.second; });
}

std::string DataFile::DescribeBatches() const {
  const auto describe = [](std::string* out, const DataColumn& column) {
    absl::StrAppend(out, column.batches(), column.batches() == 1 ? " batch of " : " batches of ",
                    Quoted(column.input().name));
  };
  return absl::StrJoin(columns_, ", ", describe) + shuffle_description_;
}

}  // namespace apcc::runtime
