// The file that makes a folder a checkpoint. proto/checkpoint.proto says what is in it.
#ifndef APCC_RUNTIME_CHECKPOINT_INDEX_H_
#define APCC_RUNTIME_CHECKPOINT_INDEX_H_

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "ir/layout/region.h"
#include "proto/checkpoint.pb.h"
#include "runtime/tensor.h"

namespace apcc::checkpoint {

inline constexpr int kFormatVersion = 1;
inline constexpr char kIndexName[] = "checkpoint.json";

uint32_t Checksum(std::string_view bytes);

// A parameter or a buffer.
bool IsWeight(const proto::StoredTensor& tensor);
runtime::TensorSpec SpecOf(const proto::StoredTensor& tensor);
Region RegionOf(const proto::Piece& piece);
void SetRegion(const Region& region, proto::Piece& piece);

// Fails with NotFound if there is none, and with InvalidArgument if it is damaged or newer. Every
// piece of the result lies within its tensor and its file.
absl::StatusOr<proto::Checkpoint> ReadIndex(const std::string& folder);
// Adds the version and the checksum.
absl::Status WriteIndex(const std::string& folder, proto::Checkpoint index);

}  // namespace apcc::checkpoint

#endif  // APCC_RUNTIME_CHECKPOINT_INDEX_H_
