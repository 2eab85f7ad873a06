// Programs, as binary, text and JSON.

#include "tests/fuzz/entry.h"
#include "tests/fuzz/exercise.h"
#include "tests/fuzz/mutator.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {

void Try(std::string_view bytes) {
  ExerciseModel(WriteScratch("model.program", bytes), bytes.size());
}

}  // namespace apcc::fuzz

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  return apcc::fuzz::MutateFile<apcc::proto::Program>(data, size, room, seed);
}
