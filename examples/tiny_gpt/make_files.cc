// Writes model.textproto and data.safetensors, to be trained with job.textproto.
//
//   make_files FOLDER
#include <cstdint>
#include <filesystem>
#include <iostream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "examples/tiny_gpt/model.h"
#include "runtime/safetensors.h"
#include "support/errors.h"
#include "support/proto_file/proto_file.h"

namespace apcc::tiny_gpt {
namespace {

constexpr std::string_view kText =
    "the ferry leaves the island at seven in the morning, and the baker is always the first on "
    "board. she carries two baskets of bread for the town on the other side of the water, and she "
    "sits in the same seat by the window, where the light comes in over the hills.\n"
    "when the water is calm the crossing takes half an hour. when the wind comes from the north "
    "it takes the whole hour, and the baker holds the baskets on her knees while the boat rolls. "
    "the captain says that he can tell the weather by the way she holds the bread.\n"
    "in the town the shops are opening. the man who sells the fish takes four loaves, the woman "
    "who keeps the inn takes twelve, and the teacher takes one, and then comes back for another. "
    "by noon the baskets are empty, and the baker fills them with flour and salt and apples.\n"
    "the ferry leaves the town at five in the evening, and the baker is always the last on board. "
    "she sits in the same seat by the window, where the light goes out over the water, and she "
    "thinks about the bread that she will bake in the morning.\n";

constexpr int64_t kRows = 320;
// A prime, so that the rows of a batch come from all over the text.
constexpr int64_t kRowDistance = 131;

// Windows of the text, which wraps round, each moved on by `shift` bytes.
std::vector<int64_t> Windows(int64_t shift) {
  std::vector<int64_t> tokens;
  tokens.reserve(kRows * kSequence);
  for (int64_t row = 0; row < kRows; ++row) {
    for (int64_t i = 0; i < kSequence; ++i) {
      tokens.push_back(
          static_cast<unsigned char>(kText[((row * kRowDistance) + i + shift) % kText.size()]));
    }
  }
  return tokens;
}

runtime::TensorView View(const std::vector<int64_t>& tokens) {
  return {proto::I64,
          {kRows, kSequence},
          {reinterpret_cast<const char*>(tokens.data()), tokens.size() * sizeof(int64_t)}};
}

absl::Status MakeFiles(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    return Invalid(folder.string(), ": ", error.message());
  }
  ABSL_RETURN_IF_ERROR(WriteProtoFile(folder / "model.textproto", BuildModel()));
  const std::vector<int64_t> x = Windows(0);
  const std::vector<int64_t> labels = Windows(1);
  return runtime::WriteSafetensors(folder / "data.safetensors",
                                   {{"x", View(x)}, {"labels", View(labels)}});
}

}  // namespace
}  // namespace apcc::tiny_gpt

int main(int argc, char** argv) {
  const absl::Status status = argc == 2 && argv[1][0] != '-'
                                  ? apcc::tiny_gpt::MakeFiles(argv[1])
                                  : apcc::Invalid("usage: make_files FOLDER");
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 2;
}
