#include "runtime/load_task.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>
#include <utility>

#include "support/errors.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

class LoadTask final : public Task {
 public:
  LoadTask(std::shared_ptr<const Initializer> initializer, TensorSpec tensor, Region shard,
           Backend& backend)
      : initializer_(std::move(initializer)),
        tensor_(std::move(tensor)),
        shard_(std::move(shard)),
        backend_(backend) {}

  absl::Status Issue(const Operands& operands, StreamHandle stream) override {
    const int64_t width = ByteWidth(tensor_.type);
    std::array<char, 1 << 16> space;
    std::byte* next = operands.outputs.front();
    absl::Status status;
    // Else the weights would be resident twice, in the arena and in their file.
    constexpr int64_t kMostUnreleased = 1 << 20;
    int64_t released = 0;
    const auto release_before = [&](int64_t end) {
      initializer_->Release({released, end - released});
      released = end;
    };
    ForEachStretch(shard_, tensor_.shape, [&](int64_t first, int64_t count) {
      for (const int64_t end = first + count; first < end && status.ok();) {
        const int64_t bytes = std::min<int64_t>((end - first) * width, space.size());
        status = Load(first, absl::MakeSpan(space.data(), bytes), next, stream);
        next += bytes;
        first += bytes / width;
        if (first - released > kMostUnreleased) release_before(first);
      }
    });
    release_before(ElementCount(tensor_.shape));
    return status;
  }

 private:
  absl::Status Load(int64_t first, absl::Span<char> space, std::byte* destination,
                    StreamHandle stream) {
    const std::string_view read = initializer_->Read(first, space);
    if (const std::optional<double> value = initializer_->FindOverflow(first, read)) {
      return Invalid(Quoted(tensor_.name), " holds ", *value, ", which is beyond the range of ",
                     TypeName(tensor_.type), "; compile with --precision bf16, or in f32");
    }
    return backend_.Write(destination, read, stream);
  }

  std::shared_ptr<const Initializer> initializer_;
  TensorSpec tensor_;
  Region shard_;
  Backend& backend_;
};

}  // namespace

std::unique_ptr<Task> MakeLoadTask(std::shared_ptr<const Initializer> initializer,
                                   TensorSpec tensor, Region shard, Backend& backend) {
  return std::make_unique<LoadTask>(std::move(initializer), std::move(tensor), std::move(shard),
                                    backend);
}

}  // namespace apcc::runtime
