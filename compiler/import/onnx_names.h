// How messages name the parts of an ONNX model.
#ifndef APCC_COMPILER_IMPORT_ONNX_NAMES_H_
#define APCC_COMPILER_IMPORT_ONNX_NAMES_H_

#include <string>

#include "onnx/onnx_pb.h"

namespace apcc {

// Its own name, or else its first output's.
inline const std::string& NodeName(const onnx::NodeProto& node) {
  return node.name().empty() && !node.output().empty() ? node.output(0) : node.name();
}

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_ONNX_NAMES_H_
