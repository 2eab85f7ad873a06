// The layouts that the compiler chose, short enough to read.
#ifndef APCC_COMMANDS_LAYOUT_TABLE_H_
#define APCC_COMMANDS_LAYOUT_TABLE_H_

#include <string>

#include "absl/types/span.h"
#include "ir/layout/sharding.h"
#include "proto/plan.pb.h"

namespace apcc::cli {

// A row for each input, parameter, buffer and output. Tensors of one layout whose names differ only
// in numbers share a row, as in "h.{0..5}.mlp.c_fc.weight". `shardings` are the plan's.
std::string LayoutTable(const proto::Plan& plan, absl::Span<const Sharding> shardings);

}  // namespace apcc::cli

#endif  // APCC_COMMANDS_LAYOUT_TABLE_H_
