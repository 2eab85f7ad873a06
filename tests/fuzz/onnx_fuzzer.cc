// ONNX files, with their functions, external data, metadata and device annotations.

#include "onnx/onnx_pb.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {

void Try(std::string_view bytes) {
  static const std::string weights = WriteScratch("weights.data", std::string(4096, '\0'));
  ExerciseModel(WriteScratch("model.onnx", bytes), bytes.size());
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<onnx::ModelProto>(data, size, room, seed);
}
