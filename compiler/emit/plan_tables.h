// The plan's shared tables. Each thing is stored once, however many instructions refer to it.
#ifndef APCC_COMPILER_EMIT_PLAN_TABLES_H_
#define APCC_COMPILER_EMIT_PLAN_TABLES_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/types/span.h"
#include "ir/layout/sharding.h"
#include "passes/fusion/strided_view.h"
#include "proto/plan.pb.h"

namespace apcc {

class PlanTables {
 public:
  // Writes the meshes into `plan`, which must outlive this.
  PlanTables(proto::Plan& plan, absl::Span<const Mesh> meshes);

  int MeshIndex(const Mesh& mesh) const;
  int Intern(const Sharding& sharding);
  int Intern(const proto::Expression& expression);
  int InternOrigin(const std::string& name, const std::string& module);

  // Sizes are those of shards on `mesh`.
  void FillView(proto::View& view, int buffer, const Mesh& mesh, absl::Span<const LocalSize> offset,
                absl::Span<const LocalSize> shape, absl::Span<const LocalSize> strides);

 private:
  void FillSize(proto::Size& message, const Mesh& mesh, const LocalSize& size);

  proto::Plan& plan_;
  std::vector<Mesh> meshes_;
  absl::flat_hash_map<Sharding, int> shardings_;
  absl::flat_hash_map<std::string, int> expressions_;
  absl::flat_hash_map<std::pair<std::string, std::string>, int> origins_;
  absl::flat_hash_map<std::pair<int, Factor>, int> extents_;
};

}  // namespace apcc

#endif  // APCC_COMPILER_EMIT_PLAN_TABLES_H_
