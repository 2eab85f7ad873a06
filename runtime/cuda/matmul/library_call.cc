// cuBLASLt is column-major, so it sees each row-major matrix as its transpose. It is asked for the
// transposed result: its A is the right operand, its B the left, and its rows run along n.
#include "runtime/cuda/matmul/library_call.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <utility>

#include "runtime/cuda/alignment.h"
#include "runtime/cuda/matmul/cublaslt.h"

namespace apcc::cuda {
namespace {

using enum Product::Operand;

constexpr int64_t kLargestSize = std::numeric_limits<int32_t>::max();
// Some kernels put the batch on a grid's third dimension.
constexpr int64_t kLargestBatch = 65535;
// Kernels have been seen to read a bias in vectors of this many bytes, whatever its alignment.
constexpr int kBiasAlignment = 16;

std::optional<cudaDataType> LibraryType(ElementType type) {
  switch (type) {
    case proto::F32:
      return CUDA_R_32F;
    case proto::F64:
      return CUDA_R_64F;
    case proto::F16:
      return CUDA_R_16F;
    case proto::BF16:
      return CUDA_R_16BF;
    default:
      return std::nullopt;
  }
}

// What NVIDIA recommends.
uint64_t WorkspaceLimit(const DeviceProperties& device) {
  return (device.compute_capability >= 90 ? 32 : 4) << 20;
}

// The library takes one number for the address and the strides together.
uint32_t AlignmentOf(const Product& product, Product::Operand operand, const Steps& steps) {
  int64_t strides = product.Pitch(operand);
  for (const Product::Loop& loop : product.batch) strides |= loop.strides[operand];
  const int64_t bits = steps.Alignment(product.places[operand]) | strides * ByteWidth(product.type);
  return LowestBit(bits);
}

bool AddsLibraryBias(const Product& product, const Steps& steps) {
  const auto repeats = [](const Product::Loop& loop) { return loop.strides[kAddend] == 0; };
  return product.n.strides[kAddend] == 1 && repeats(product.m) &&
         std::ranges::all_of(product.batch, repeats) &&
         steps.Alignment(product.places[kAddend]) >= kBiasAlignment;
}

template <typename Opaque>
using Descriptor = std::unique_ptr<Opaque, cublasStatus_t (*)(Opaque*)>;

class LibraryCall final : public Kernel {
 public:
  LibraryCall(const CublasLt& lt, const Product& product)
      : lt_(lt),
        is_double_(product.type == proto::F64),
        adds_matrix_(product.AddsMatrix()),
        adds_bias_(product.adds && !adds_matrix_) {}

  absl::Status Describe(const Product& product, cudaDataType type, const Steps& steps) {
    // Neither compute type lets the library round f32 to TF32.
    cublasLtMatmulDesc_t operation = nullptr;
    APCC_LT(lt_, cublasLtMatmulDescCreate, &operation,
            is_double_ ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
            is_double_ ? CUDA_R_64F : CUDA_R_32F);
    operation_ = {operation, lt_.cublasLtMatmulDescDestroy};
    const auto transposition = [&](Product::Operand operand) -> int32_t {
      return product.IsRowMajor(operand) ? CUBLAS_OP_N : CUBLAS_OP_T;
    };
    ABSL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_TRANSA, transposition(kRight)));
    ABSL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_TRANSB, transposition(kLeft)));
    if (adds_bias_) {
      ABSL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_EPILOGUE, uint32_t{CUBLASLT_EPILOGUE_BIAS}));
      // The heuristic reads only the alignment from this address.
      const uintptr_t address = steps.Alignment(product.places[kAddend]);
      ABSL_RETURN_IF_ERROR(Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, address));
    }
    ABSL_RETURN_IF_ERROR(DescribeMatrix(product, kRight, type, a_));
    ABSL_RETURN_IF_ERROR(DescribeMatrix(product, kLeft, type, b_));
    return DescribeMatrix(product, kResult, type, d_);
  }

  // False if there is none.
  absl::StatusOr<bool> ChooseAlgorithm(const Product& product, const Steps& steps) {
    cublasLtMatmulPreference_t preference = nullptr;
    APCC_LT(lt_, cublasLtMatmulPreferenceCreate, &preference);
    const Descriptor<cublasLtMatmulPreferenceOpaque_t> owner(preference,
                                                             lt_.cublasLtMatmulPreferenceDestroy);
    const uint64_t workspace = WorkspaceLimit(steps.device().properties());
    APCC_LT(lt_, cublasLtMatmulPreferenceSetAttribute, preference,
            CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, &workspace, sizeof(workspace));
    const std::array<std::pair<cublasLtMatmulPreferenceAttributes_t, uint32_t>, 5> wishes = {{
        // The other ways to split the depth round partial sums to the result's type.
        {CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, AlignmentOf(product, kRight, steps)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, AlignmentOf(product, kLeft, steps)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
         AlignmentOf(product, adds_matrix_ ? kAddend : kResult, steps)},
        {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, AlignmentOf(product, kResult, steps)},
    }};
    for (const auto& [attribute, value] : wishes) {
      APCC_LT(lt_, cublasLtMatmulPreferenceSetAttribute, preference, attribute, &value,
              sizeof(value));
    }
    // The heuristic's first choice, since timing candidates could make two ranks round differently.
    int found = 0;
    const cublasStatus_t result =
        lt_.cublasLtMatmulAlgoGetHeuristic(lt_.handle(), operation_.get(), a_.get(), b_.get(),
                                           d_.get(), d_.get(), preference, 1, &choice_, &found);
    if (result == CUBLAS_STATUS_NOT_SUPPORTED) return false;
    ABSL_RETURN_IF_ERROR(lt_.Check(result, "cublasLtMatmulAlgoGetHeuristic"));
    return found > 0 && choice_.state == CUBLAS_STATUS_SUCCESS;
  }

  int64_t scratch_bytes() const override { return static_cast<int64_t>(choice_.workspaceSize); }

  absl::Status Enqueue(const KernelCall& call) const override {
    static constexpr std::array<float, 2> kFloats = {0, 1};
    static constexpr std::array<double, 2> kDoubles = {0, 1};
    const auto number = [&](int value) -> const void* {
      if (is_double_) return &kDoubles[value];
      return &kFloats[value];
    };
    if (adds_bias_) {
      ABSL_RETURN_IF_ERROR(
          Set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, reinterpret_cast<uintptr_t>(call.inputs[2])));
    }
    APCC_LT(lt_, cublasLtMatmul, lt_.handle(), operation_.get(), number(1), call.inputs[1],
            a_.get(), call.inputs[0], b_.get(), number(adds_matrix_ ? 1 : 0),
            adds_matrix_ ? call.inputs[2] : call.outputs[0], d_.get(), call.outputs[0], d_.get(),
            &choice_.algo, choice_.workspaceSize > 0 ? call.scratch : nullptr,
            choice_.workspaceSize, call.stream);
    return absl::OkStatus();
  }

 private:
  using Layout = Descriptor<cublasLtMatrixLayoutOpaque_t>;

  template <typename T>
  absl::Status Set(cublasLtMatmulDescAttributes_t attribute, T value) const {
    APCC_LT(lt_, cublasLtMatmulDescSetAttribute, operation_.get(), attribute, &value, sizeof(T));
    return absl::OkStatus();
  }

  absl::Status DescribeMatrix(const Product& product, Product::Operand operand, cudaDataType type,
                              Layout& owner) const {
    const plan::View lines = product.LinesOf(operand);
    cublasLtMatrixLayout_t layout = nullptr;
    APCC_LT(lt_, cublasLtMatrixLayoutCreate, &layout, type, lines.shape.back(),
            lines.shape[product.batch.size()], product.Pitch(operand));
    owner = {layout, lt_.cublasLtMatrixLayoutDestroy};
    if (product.batch.empty()) return absl::OkStatus();
    const auto count = static_cast<int32_t>(lines.shape[0]);
    const int64_t stride = lines.strides[0];
    APCC_LT(lt_, cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
            &count, sizeof(count));
    APCC_LT(lt_, cublasLtMatrixLayoutSetAttribute, layout,
            CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride, sizeof(stride));
    return absl::OkStatus();
  }

  const CublasLt& lt_;
  bool is_double_;
  bool adds_matrix_;
  bool adds_bias_;
  Descriptor<cublasLtMatmulDescOpaque_t> operation_{nullptr, nullptr};
  Layout a_{nullptr, nullptr};
  Layout b_{nullptr, nullptr};
  // C's too.
  Layout d_{nullptr, nullptr};
  cublasLtMatmulHeuristicResult_t choice_ = {};
};

}  // namespace

bool FitsLibrary(const Product& product) {
  return LibraryType(product.type) && product.k.size > 0 &&
         std::max({product.m.size, product.n.size, product.k.size, product.Pitch(kLeft),
                   product.Pitch(kRight), product.Pitch(kResult)}) <= kLargestSize &&
         (product.batch.empty() || product.batch.back().size <= kLargestBatch);
}

KernelOr PrepareLibraryCall(const Product& product, const Steps& steps) {
  const std::optional<cudaDataType> type = LibraryType(product.type);
  if (!type || (product.adds && !product.AddsMatrix() && !AddsLibraryBias(product, steps))) {
    return nullptr;
  }
  ABSL_ASSIGN_OR_RETURN(const CublasLt* lt, steps.device().Shared<CublasLt>());
  auto call = std::make_unique<LibraryCall>(*lt, product);
  ABSL_RETURN_IF_ERROR(call->Describe(product, *type, steps));
  ABSL_ASSIGN_OR_RETURN(const bool found, call->ChooseAlgorithm(product, steps));
  if (!found) return nullptr;
  return call;
}

}  // namespace apcc::cuda
