// Writes a transformer without weights as a Program. benchmarks/models.py calls this.
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/numbers.h"
#include "benchmarks/llama.h"
#include "examples/tiny_gpt/model.h"
#include "support/proto_file/proto_file.h"

namespace {

constexpr std::string_view kUsage = R"(usage:
  write_model FILE gpt   LAYERS WIDTH HEADS FFN VOCABULARY SEQUENCE DROPOUT_PERCENT TIED
  write_model FILE llama LAYERS WIDTH HEADS FFN VOCABULARY SEQUENCE KEY_HEADS
All sizes are positive, and the heads divide the width.)";

absl::Status Write(const std::vector<std::string_view>& words) {
  constexpr size_t kFirstNumber = 2;
  constexpr size_t kSharedSizes = 6;
  absl::Status usage = absl::InvalidArgumentError(kUsage);
  std::vector<int> n;
  for (size_t i = kFirstNumber; i < words.size(); ++i) {
    const int least = n.size() < kSharedSizes ? 1 : 0;
    if (!absl::SimpleAtoi(words[i], &n.emplace_back()) || n.back() < least) return usage;
  }
  if (n.size() < kSharedSizes || n[1] % n[2] != 0) return usage;
  auto with_shared = [&](auto sizes) {
    sizes.layers = n[0];
    sizes.width = n[1];
    sizes.heads = n[2];
    sizes.ffn = n[3];
    sizes.vocabulary = n[4];
    sizes.sequence = n[5];
    return BuildModel(sizes);
  };
  const std::string path(words[0]);
  if (words[1] == "gpt" && n.size() == kSharedSizes + 2) {
    return apcc::WriteProtoFile(
        path, with_shared(apcc::tiny_gpt::Sizes{.dropout = n[6] / 100.0, .tied = n[7] != 0}));
  }
  if (words[1] == "llama" && n.size() == kSharedSizes + 1) {
    return apcc::WriteProtoFile(path, with_shared(apcc::llama::Sizes{.key_heads = n[6]}));
  }
  return usage;
}

}  // namespace

int main(int argc, char** argv) {
  const absl::Status status = Write({argv + 1, argv + argc});
  if (status.ok()) return 0;
  std::cerr << status.message() << '\n';
  return 2;
}
