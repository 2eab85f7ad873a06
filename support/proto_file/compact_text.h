// A text proto for people to read and edit.
//
//   meshes { axes { name: "dp" size: 2 } axes { name: "tp" size: 2 } }
//   freeze: ["wte.weight", "wpe.weight"]
#ifndef APCC_SUPPORT_PROTO_FILE_COMPACT_TEXT_H_
#define APCC_SUPPORT_PROTO_FILE_COMPACT_TEXT_H_

#include <string>

#include "google/protobuf/message.h"

namespace apcc {

// A message takes one line where that is short enough, and repeated scalars are lists. Equal
// messages give equal text, which parses to the same message.
std::string CompactText(const google::protobuf::Message& message);

}  // namespace apcc

#endif  // APCC_SUPPORT_PROTO_FILE_COMPACT_TEXT_H_
