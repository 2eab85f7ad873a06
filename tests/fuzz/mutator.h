// Mutates a file that holds a Protobuf message, mostly field by field. Changing bytes alone would
// break the encoding far more often than it would reach the code behind the parser.
//
//   extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room,
//                                             unsigned seed) {
//     return apcc::fuzz::MutateFile<apcc::proto::Job>(data, size, room, seed);
//   }
#ifndef APCC_TESTS_FUZZ_MUTATOR_H_
#define APCC_TESTS_FUZZ_MUTATOR_H_

#include <cstddef>
#include <cstdint>
#include <span>

#include "google/protobuf/message.h"

namespace apcc::fuzz {

// `message` is scratch, of the file's type. Gives the file's new size.
size_t MutateFile(google::protobuf::Message& message, std::span<uint8_t> room, size_t size,
                  unsigned seed);

template <typename Message>
size_t MutateFile(uint8_t* data, size_t size, size_t room, unsigned seed) {
  Message message;
  return MutateFile(message, {data, room}, size, seed);
}

}  // namespace apcc::fuzz

#endif  // APCC_TESTS_FUZZ_MUTATOR_H_
