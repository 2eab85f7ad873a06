// A sharding as ONNX's ShardingSpecProto.
#ifndef APCC_COMPILER_EXPORT_ONNX_SPEC_H_
#define APCC_COMPILER_EXPORT_ONNX_SPEC_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "compiler/export/omissions.h"
#include "compiler/import/onnx_shapes.h"
#include "ir/plan/plan.h"
#include "onnx/onnx_pb.h"

namespace apcc::exporting {

// The arguments must outlive it.
class SpecWriter {
 public:
  SpecWriter(const plan::Plan& plan, const onnx::ModelProto& model, Omissions& omissions);

  // `layout` may be a micro-batch's, and the spec is the whole batch's. If there can be none, that
  // is an omission.
  std::optional<onnx::ShardingSpecProto> Write(const std::string& name, const Sharding& layout);
  // The layout that a job's spec gives the value, unless that leaves something open.
  std::optional<Sharding> Parse(const std::string& name, std::string_view spec, const Mesh& mesh);

 private:
  using Dimension = onnx::TensorShapeProto::Dimension;

  std::optional<int64_t> SizeOf(const Dimension& declared) const;
  bool WriteDim(const DimLayout& dim, const Dimension& declared, onnx::ShardedDimProto& out) const;

  const proto::Job& job_;
  const bool has_microbatches_;
  OnnxShapes shapes_;
  Omissions& omissions_;
};

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_ONNX_SPEC_H_
