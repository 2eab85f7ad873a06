// Meshes and shardings to and from their protos. What is read is validated.
#ifndef APCC_IR_LAYOUT_LAYOUT_PROTO_H_
#define APCC_IR_LAYOUT_LAYOUT_PROTO_H_

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "ir/layout/sharding.h"
#include "proto/sharding.pb.h"

namespace apcc {

using AxisRefProtos = google::protobuf::RepeatedPtrField<proto::AxisRef>;

// A regular mesh is written as sizes and strides, whatever its number of ranks.
proto::Mesh ToProto(const Mesh& mesh);
AxisRefProtos ToProto(absl::Span<const AxisRef> axes);
proto::Factor ToProto(const Factor& factor);
proto::Sharding ToProto(const Sharding& sharding, int mesh_index);

absl::StatusOr<Mesh> MeshFromProto(const proto::Mesh& mesh);
absl::StatusOr<Axes> AxesFromProto(const AxisRefProtos& axes, const Mesh& mesh);
absl::StatusOr<Factor> FactorFromProto(const proto::Factor& factor, const Mesh& mesh);
absl::StatusOr<Sharding> ShardingFromProto(const proto::Sharding& sharding,
                                           absl::Span<const Mesh> meshes);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_LAYOUT_PROTO_H_
