#include "runtime/initializer.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "absl/status/status_macros.h"
#include "ir/layout/literal.h"
#include "runtime/float_conversion.h"
#include "runtime/random_initializer.h"
#include "runtime/weights_range.h"
#include "support/errors.h"
#include "support/file.h"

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

absl::StatusOr<SharedInitializer> FromLiteral(const TensorSpec& tensor,
                                              const proto::Literal& literal) {
  ABSL_ASSIGN_OR_RETURN(std::string bytes, LiteralBytes(literal));
  const bool fills = std::ssize(bytes) == ByteWidth(tensor.type);
  if (literal.type() != tensor.type || (!fills && std::ssize(bytes) != tensor.bytes())) {
    return Invalid("it is ", TypeName(tensor.type, tensor.shape), ", but its values are ",
                   TypeName(literal.type(), literal.shape()));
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
      return Invalid("the plan gives it a model type that does not convert");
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
      return NormalInitializer(tensor, seed, source.normal().mean(), source.normal().stddev());
    case proto::TensorSource::kUniform:
      return UniformInitializer(tensor, seed, source.uniform().low(), source.uniform().high());
    case proto::TensorSource::kSeed: {
      std::string element(ByteWidth(tensor.type), '\0');
      StoreInt(tensor.type, static_cast<int64_t>(seed), element.data());
      return std::make_shared<Filled>(std::move(element));
    }
    case proto::TensorSource::KIND_NOT_SET:
      break;
  }
  return Invalid("the plan has no values for it; give them with --weights");
}

}  // namespace apcc::runtime
