#include "runtime/cuda/nccl/recoder.h"

#include "absl/strings/substitute.h"
#include "runtime/cuda/nccl/headers.h"
#include "support/rounding.h"

namespace apcc::cuda::nccl {
namespace {

constexpr int kThreads = 256;

constexpr char kSource[] = R"(#include "runtime/cuda/nccl/recode.cuh"
extern "C" __global__ void recode($0* elements, $1* codes, i64 count, int encode) {
  Recode(elements, codes, count, encode != 0);
}
)";

int64_t Blocks(int64_t count) { return DivideUp(count, kThreads); }

}  // namespace

std::optional<Recoder> Recoder::For(ElementType type, proto::Reduction reduction, Jit& jit) {
  if (type != proto::I16 && type != proto::U16 && !(IsFloat(type) && reduction == proto::MAX)) {
    return std::nullopt;
  }
  const ElementType code_type = type == proto::F64 ? proto::I64 : proto::I32;
  return Recoder(code_type,
                 jit.Add({.name = "recode",
                          .text = absl::Substitute(kSource, TypeName(type), TypeName(code_type)),
                          .headers = kNcclHeaders,
                          .threads = kThreads}));
}

absl::Status Recoder::Encode(const std::byte* elements, std::byte* codes, int64_t count,
                             CUstream stream) const {
  return function_->Launch(Blocks(count), stream, elements, codes, count, /*encode=*/1);
}

absl::Status Recoder::Decode(const std::byte* codes, std::byte* elements, int64_t count,
                             CUstream stream) const {
  return function_->Launch(Blocks(count), stream, elements, codes, count, /*encode=*/0);
}

}  // namespace apcc::cuda::nccl
