// States the stages of ONNX's nodes as a job can: by modules and parameters. A job could place each
// node, but an annotated node is kept from fusing.
#ifndef APCC_COMPILER_IMPORT_STAGE_PATTERNS_H_
#define APCC_COMPILER_IMPORT_STAGE_PATTERNS_H_

#include <map>
#include <string>

#include "compiler/import/device_annotations.h"
#include "proto/program.pb.h"

namespace apcc {

// The stages of the outermost modules that lie in one, and of the parameters that other nodes read.
std::map<std::string, int> StagePatterns(const DeviceAnnotations& annotations,
                                         const proto::Program& program);

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_STAGE_PATTERNS_H_
