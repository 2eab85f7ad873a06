// Reading and checking a job, and the meshes and cluster that it describes. Nothing here needs the
// model.
#ifndef APCC_COMPILER_JOB_JOB_H_
#define APCC_COMPILER_JOB_JOB_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/cluster/cluster.h"
#include "ir/layout/mesh.h"
#include "proto/job.pb.h"

namespace apcc {

inline constexpr int kJobFormatVersion = 1;

// A relative path of a cluster file is taken from the job file's folder. The job is not validated,
// since flags may still complete it.
absl::StatusOr<proto::Job> ReadJob(const std::string& path);

// Checks all that can be checked without the model and the cluster: the version, numbers, the
// optimizer, the initializers, the meshes, and that the meshes and axes that it names exist.
absl::Status ValidateJob(const proto::Job& job);

// At least one: by default, rank 0 alone. Names are unique, and the ranks are 0, 1, 2... with none
// left out.
absl::StatusOr<std::vector<Mesh>> MeshesOf(const proto::Job& job);

// The job's preset, file or custom cluster, with its memory and network overrides applied. Fails
// if that has fewer devices than `ranks`.
absl::StatusOr<Cluster> ClusterOf(const proto::Job& job, int64_t ranks);

// If `job` names a cluster file, it holds `cluster`, which was read from that, instead. A plan
// keeps this job, so that it compiles to the same plan wherever it is put and whatever becomes of
// the file.
proto::Job WithClusterFileInlined(proto::Job job, const proto::Cluster& cluster);

}  // namespace apcc

#endif  // APCC_COMPILER_JOB_JOB_H_
