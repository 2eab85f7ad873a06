#include "runtime/initializer.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numbers>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "ir/layout/literal.h"
#include "ir/layout/random.h"
#include "runtime/float_conversion.h"
#include "runtime/weights_range.h"
#include "support/file.h"
#include "support/names/names.h"

namespace apcc::runtime {
namespace {

using SharedInitializer = std::shared_ptr<const Initializer>;

class Stored final : public Initializer {
 public:
  Stored(ElementType type, std::string_view bytes, std::shared_ptr<const void> owner)
      : width_(ByteWidth(type)), bytes_(bytes), owner_(std::move(owner)) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    return bytes_.substr(first * width_, space.size());
  }

 private:
  int64_t width_;
  std::string_view bytes_;
  std::shared_ptr<const void> owner_;
};

class Mapped final : public Initializer {
 public:
  Mapped(ElementType type, std::string_view bytes, MappedFile file)
      : width_(ByteWidth(type)), bytes_(bytes), file_(std::move(file)) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    return bytes_.substr(first * width_, space.size());
  }
  void Release(Run elements) const override {
    file_.Release(bytes_.substr(elements.start * width_, elements.length * width_));
  }

 private:
  int64_t width_;
  std::string_view bytes_;
  MappedFile file_;
};

class Filled final : public Initializer {
 public:
  explicit Filled(std::string element) : element_(std::move(element)) {}

  std::string_view Read(int64_t /*first*/, absl::Span<char> space) const override {
    for (size_t done = element_.copy(space.data(), space.size()); done < space.size(); done *= 2) {
      std::memcpy(space.data() + done, space.data(), std::min(done, space.size() - done));
    }
    return {space.data(), space.size()};
  }

 private:
  std::string element_;
};

// FNV-1a. Unlike the libraries' hashes, it is the same in every build and run.
uint64_t HashName(std::string_view name) {
  uint64_t hash = 0xcbf29ce484222325;
  for (char c : name) hash = (hash ^ static_cast<uint8_t>(c)) * 0x100000001b3;
  return hash;
}

// shift + scale * x, where x is standard normal or uniform on (0, 1).
class Random final : public Initializer {
 public:
  enum class Kind : uint8_t { kUniform, kNormal };

  Random(const TensorSpec& tensor, uint64_t seed, Kind kind, double shift, double scale)
      : type_(tensor.type),
        seed_(seed),
        sequence_(HashName(tensor.name)),
        kind_(kind),
        shift_(shift),
        scale_(scale) {}

  std::string_view Read(int64_t first, absl::Span<char> space) const override {
    const size_t width = ByteWidth(type_);
    Block block{};
    for (size_t at = 0, index = first; at < space.size(); at += width, ++index) {
      if (at == 0 || index % block.size() == 0) block = Draw(index / block.size());
      StoreDouble(type_, shift_ + scale_ * block[index % block.size()], &space[at]);
    }
    return {space.data(), space.size()};
  }

 private:
  using Block = std::array<double, 4>;

  Block Draw(uint64_t index) const {
    Block block;
    std::ranges::transform(Philox(seed_, sequence_, index), block.begin(),
                           [](uint32_t word) { return (word + 0.5) * 0x1p-32; });
    if (kind_ == Kind::kUniform) return block;
    for (size_t i = 0; i < block.size(); i += 2) {  // The Box-Muller transform.
      const double radius = std::sqrt(-2 * std::log(block[i]));
      const double angle = 2 * std::numbers::pi * block[i + 1];
      block[i] = radius * std::cos(angle);
      block[i + 1] = radius * std::sin(angle);
    }
    return block;
  }

  ElementType type_;
  uint64_t seed_;
  uint64_t sequence_;
  Kind kind_;
  double shift_;
  double scale_;
};

absl::StatusOr<SharedInitializer> FromLiteral(const TensorSpec& tensor,
                                              const proto::Literal& literal) {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, LiteralBytes(literal));
  const bool fills = std::ssize(bytes) == ByteWidth(tensor.type);
  if (literal.type() != tensor.type || (!fills && std::ssize(bytes) != tensor.bytes())) {
    return absl::InvalidArgumentError(absl::StrCat("it is ", TypeName(tensor.type, tensor.shape),
                                                   ", but its values are ",
                                                   TypeName(literal.type(), literal.shape())));
  }
  if (fills) return std::make_shared<Filled>(std::move(bytes));
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return StoredInitializer(tensor.type, *owner, owner);
}

absl::StatusOr<SharedInitializer> FromFile(const TensorSpec& tensor, const proto::FileRange& range,
                                           const std::string& fallback_folder) {
  ABSL_ASSIGN_OR_RETURN(const MappedFile file,
                        OpenWeightsRange(range, tensor.bytes(), fallback_folder));
  return MappedInitializer(tensor.type, file.contents().substr(range.offset(), tensor.bytes()),
                           file);
}

class LoadTask final : public Task {
 public:
  LoadTask(SharedInitializer initializer, TensorSpec tensor, Region shard, Backend& backend)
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
      return absl::InvalidArgumentError(
          absl::StrCat(Quoted(tensor_.name), " holds ", *value, ", which is beyond the range of ",
                       TypeName(tensor_.type), "; compile with --precision bf16, or in f32"));
    }
    return backend_.Write(destination, read, stream);
  }

  SharedInitializer initializer_;
  TensorSpec tensor_;
  Region shard_;
  Backend& backend_;
};

}  // namespace

SharedInitializer StoredInitializer(ElementType type, std::string_view bytes,
                                    std::shared_ptr<const void> owner) {
  return std::make_shared<Stored>(type, bytes, std::move(owner));
}

SharedInitializer MappedInitializer(ElementType type, std::string_view bytes, MappedFile file) {
  return std::make_shared<Mapped>(type, bytes, std::move(file));
}

absl::StatusOr<SharedInitializer> InitializerFromSource(const TensorSpec& tensor,
                                                        const proto::TensorSource& source,
                                                        uint64_t seed,
                                                        const std::string& fallback_folder) {
  if (const ElementType type = source.model_type();
      type != proto::ELEMENT_TYPE_UNSPECIFIED && type != tensor.type) {
    if (!LoadsAs(type, tensor.type)) {
      return absl::InvalidArgumentError("the plan gives it a model type that does not convert");
    }
    ABSL_ASSIGN_OR_RETURN(
        SharedInitializer own,
        InitializerFromSource({tensor.name, type, tensor.shape}, source, seed, fallback_folder));
    return Converted(std::move(own), type, tensor.type);
  }
  switch (source.kind_case()) {
    case proto::TensorSource::kValues:
      return FromLiteral(tensor, source.values());
    case proto::TensorSource::kFile:
      return FromFile(tensor, source.file(), fallback_folder);
    case proto::TensorSource::kFill: {
      std::string element(ByteWidth(tensor.type), '\0');
      StoreDouble(tensor.type, source.fill(), element.data());
      return std::make_shared<Filled>(std::move(element));
    }
    case proto::TensorSource::kNormal:
      return std::make_shared<Random>(tensor, seed, Random::Kind::kNormal, source.normal().mean(),
                                      source.normal().stddev());
    case proto::TensorSource::kUniform:
      return std::make_shared<Random>(tensor, seed, Random::Kind::kUniform, source.uniform().low(),
                                      source.uniform().high() - source.uniform().low());
    case proto::TensorSource::kSeed: {
      std::string element(ByteWidth(tensor.type), '\0');
      StoreInt(tensor.type, static_cast<int64_t>(seed), element.data());
      return std::make_shared<Filled>(std::move(element));
    }
    case proto::TensorSource::KIND_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("the plan has no values for it; give them with --weights");
}

std::unique_ptr<Task> MakeLoadTask(SharedInitializer initializer, TensorSpec tensor, Region shard,
                                   Backend& backend) {
  return std::make_unique<LoadTask>(std::move(initializer), std::move(tensor), std::move(shard),
                                    backend);
}

}  // namespace apcc::runtime
