// Who meets in a collective, in the user's terms. Axes are the job's if it has a pipeline axis.
// Else, with several meshes, one is named "MESH.AXIS".
#ifndef APCC_COMPILER_ESTIMATE_GROUPS_H_
#define APCC_COMPILER_ESTIMATE_GROUPS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "ir/plan/plan.h"

namespace apcc {

std::vector<Mesh::Axis> AllAxes(const plan::Plan& plan);
// In the mesh's order. A part of an axis goes by the name of the axis.
std::vector<std::string> AxisNames(const plan::Plan& plan, const plan::Collective& collective);

bool MeetsOtherRanks(const plan::Collective& collective, int64_t rank);

}  // namespace apcc

#endif  // APCC_COMPILER_ESTIMATE_GROUPS_H_
