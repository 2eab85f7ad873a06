// The bytes of a Literal, however it states its values.
#ifndef APCC_IR_LAYOUT_LITERAL_H_
#define APCC_IR_LAYOUT_LITERAL_H_

#include <string>

#include "absl/status/statusor.h"
#include "proto/tensor.pb.h"

namespace apcc {

// Returns every element, or a single one that fills the tensor. Fails on any other count.
absl::StatusOr<std::string> LiteralBytes(const proto::Literal& literal);

}  // namespace apcc

#endif  // APCC_IR_LAYOUT_LITERAL_H_
