// Writes a GPT of a trillion parameters, with the sizes of Megatron-LM's, as a Program.
//
//   write_trillion FILE
#include <iostream>

#include "absl/status/status.h"
#include "examples/tiny_gpt/model.h"
#include "support/proto_file/proto_file.h"

int main(int argc, char** argv) {
  constexpr apcc::tiny_gpt::Sizes kSizes{
      .layers = 128, .width = 25600, .heads = 160, .vocabulary = 51200, .sequence = 2048};
  const absl::Status status =
      argc == 2 && argv[1][0] != '-'
          ? apcc::WriteProtoFile(argv[1], apcc::tiny_gpt::BuildModel(kSizes))
          : absl::InvalidArgumentError("usage: write_trillion FILE");
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 2;
}
