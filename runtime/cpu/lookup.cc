#include "runtime/cpu/lookup.h"

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <numeric>
#include <span>
#include <utility>
#include <variant>

#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "ir/layout/element_type.h"
#include "ir/plan/rank_program.h"
#include "runtime/cpu/kernel.h"
#include "runtime/cpu/row_finder.h"
#include "runtime/cpu/thread_pool.h"
#include "runtime/cpu/tile/element.h"

namespace apcc::cpu {
namespace {

// What both directions share. A slab is the rows or picks at one index of [batch, outer].
struct Lookup {
  Lookup(const plan::TableRows& table_rows, const plan::View& table, const plan::View& indices)
      : finder(table_rows, indices),
        type(table.type),
        outer(table.shape[1]),
        rows(table.shape[2]),
        picks(indices.shape[1]),
        inner(table.shape[3]),
        row_bytes(inner * ByteWidth(type)) {}

  RowFinder finder;
  ElementType type;
  int64_t outer;
  int64_t rows;
  int64_t picks;
  int64_t inner;
  int64_t row_bytes;
};

class LookupKernel : public Kernel {
 public:
  LookupKernel(const plan::TableRows& rows, const plan::View& table,
               const plan::Instruction& instruction, int threads)
      : lookup_(rows, table, instruction.inputs[1]),
        output_elements_(ElementCount(instruction.outputs[0].shape)),
        threads_(UsefulThreads(output_elements_, threads)),
        gathers_(std::holds_alternative<plan::Gather>(instruction.operation)),
        is_in_place_(instruction.inputs.back() == instruction.outputs[0]) {}

  // The local rows, and as much again for Arrange.
  int64_t scratch_bytes() const final {
    return 2 * lookup_.finder.count() * int64_t{sizeof(int64_t)};
  }

  absl::Status Run(const KernelCall& call) const final {
    auto* local_rows = reinterpret_cast<int64_t*>(call.scratch);
    ABSL_RETURN_IF_ERROR(lookup_.finder.Find(call.inputs[1], local_rows));
    if (output_elements_ == 0) return absl::OkStatus();
    Arrange(lookup_, local_rows);
    call.pool->Run(threads_, [&](int thread) {
      WriteRows(lookup_, call, local_rows,
                ShareOf(output_elements_ / lookup_.inner, thread, threads_));
    });
    return absl::OkStatus();
  }

  CpuWork work() const final {
    const auto indices = static_cast<double>(lookup_.finder.count());
    const double rows = indices * static_cast<double>(lookup_.outer) / threads_;
    const double held = rows * lookup_.finder.held_share();
    const double bytes = held * static_cast<double>(lookup_.row_bytes);
    const double output =
        static_cast<double>(output_elements_ * ByteWidth(lookup_.type)) / threads_;
    CpuWork work{{CpuUnit::kIndex, indices},
                 {CpuUnit::kStretch, rows},
                 {CpuUnit::kReadByte, bytes},
                 {CpuUnit::kWrittenByte, is_in_place_ ? 0 : output}};
    if (gathers_) return work;
    work += {{CpuUnit::kReadByte, bytes},
             {CpuUnit::kUpdatedByte, bytes},
             {lookup_.type == proto::F32 ? CpuUnit::kVectorOperation : CpuUnit::kScalarOperation,
              held * static_cast<double>(lookup_.inner)}};
    return work;
  }

 private:
  // May write behind the local rows, before the threads start.
  virtual void Arrange(const Lookup& /*lookup*/, int64_t* /*local_rows*/) const {}
  // `share` counts the output's rows through all slabs.
  virtual void WriteRows(const Lookup& lookup, const KernelCall& call, const int64_t* local_rows,
                         Share share) const = 0;

  Lookup lookup_;
  int64_t output_elements_;
  int threads_;
  bool gathers_;
  bool is_in_place_;
};

class GatherKernel final : public LookupKernel {
 public:
  using LookupKernel::LookupKernel;

 private:
  void WriteRows(const Lookup& lookup, const KernelCall& call, const int64_t* local_rows,
                 Share share) const override {
    for (int64_t i = share.begin; i < share.end; ++i) {
      const int64_t slab = i / lookup.picks;
      const int64_t row = local_rows[slab / lookup.outer * lookup.picks + i % lookup.picks];
      std::byte* pick = call.outputs[0] + i * lookup.row_bytes;
      if (row == kOnAnotherRank) {
        std::memset(pick, 0, lookup.row_bytes);
      } else {
        std::memcpy(pick, call.inputs[0] + (slab * lookup.rows + row) * lookup.row_bytes,
                    lookup.row_bytes);
      }
    }
  }
};

template <proto::Reduction kReduction>
void UpdateRow(ElementType type, const std::byte* update, int64_t count, std::byte* row) {
  VisitType(type, [&]<typename T>() {
    using W = Wrapping<Lane<T>>;
    const auto* terms = reinterpret_cast<const T*>(update);
    auto* totals = reinterpret_cast<T*>(row);
    for (int64_t i = 0; i < count; ++i) {
      if constexpr (kReduction == proto::SUM) {
        totals[i] = Convert<T>(Convert<W>(totals[i]) + Convert<W>(terms[i]));
      } else {
        totals[i] = Convert<T>(Maximum(Convert<Lane<T>>(totals[i]), Convert<Lane<T>>(terms[i])));
      }
    }
  });
}

void FillWithLowest(ElementType type, int64_t count, std::byte* elements) {
  VisitType(type, [&]<typename T>() {
    std::fill_n(reinterpret_cast<T*>(elements), count, Convert<T>(Lowest<T>()));
  });
}

// Sets the table's rows in `share` to the base, or to 0.
void StartSums(const Lookup& lookup, const KernelCall& call, Share share) {
  std::byte* table = call.outputs[0];
  const int64_t start = share.begin * lookup.row_bytes;
  if (call.inputs.size() < 3) {
    std::memset(table + start, 0, share.size() * lookup.row_bytes);
  } else if (call.inputs[2] != table) {
    std::memcpy(table + start, call.inputs[2] + start, share.size() * lookup.row_bytes);
  }
}

template <proto::Reduction kReduction>
class ScatterKernel final : public LookupKernel {
 public:
  using LookupKernel::LookupKernel;

 private:
  void WriteRows(const Lookup& lookup, const KernelCall& call, const int64_t* local_rows,
                 Share share) const override {
    std::byte* table = call.outputs[0];
    if (kReduction == proto::MAX) {
      FillWithLowest(lookup.type, share.size() * lookup.inner,
                     table + share.begin * lookup.row_bytes);
    } else {
      StartSums(lookup, call, share);
    }
    for (int64_t slab = share.begin / lookup.rows; slab * lookup.rows < share.end; ++slab) {
      for (int64_t pick = 0; pick < lookup.picks; ++pick) {
        const int64_t local = local_rows[slab / lookup.outer * lookup.picks + pick];
        const int64_t row = slab * lookup.rows + local;
        if (local == kOnAnotherRank || row < share.begin || row >= share.end) continue;
        UpdateRow<kReduction>(lookup.type,
                              call.inputs[0] + (slab * lookup.picks + pick) * lookup.row_bytes,
                              lookup.inner, table + row * lookup.row_bytes);
      }
    }
  }
};

// For 16-bit floats, in which a frequent row would soon stop growing. It brings each row's picks
// together, sums them in f32 and rounds once.
template <typename T>
class HalfScatterAddKernel final : public LookupKernel {
 public:
  using LookupKernel::LookupKernel;

 private:
  static constexpr int64_t kColumns = 256;

  // Sorts each batch's picks by row.
  void Arrange(const Lookup& lookup, int64_t* local_rows) const override {
    for (int64_t first = 0; first < lookup.finder.count(); first += lookup.picks) {
      const std::span order(local_rows + lookup.finder.count() + first, lookup.picks);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {},
                        [&](int64_t pick) { return std::pair(local_rows[first + pick], pick); });
    }
  }

  void WriteRows(const Lookup& lookup, const KernelCall& call, const int64_t* local_rows,
                 Share share) const override {
    StartSums(lookup, call, share);
    for (int64_t slab = share.begin / lookup.rows; slab * lookup.rows < share.end; ++slab) {
      const int64_t* rows = local_rows + slab / lookup.outer * lookup.picks;
      const int64_t* order = rows + lookup.finder.count();
      const T* picks =
          reinterpret_cast<const T*>(call.inputs[0]) + slab * lookup.picks * lookup.inner;
      for (int64_t begin = 0, end = 0; begin < lookup.picks; begin = end) {
        const int64_t local = rows[order[begin]];
        while (end < lookup.picks && rows[order[end]] == local) ++end;
        const int64_t row = slab * lookup.rows + local;
        if (local == kOnAnotherRank || row < share.begin || row >= share.end) continue;
        AddPicks(picks, {order + begin, order + end}, lookup.inner,
                 reinterpret_cast<T*>(call.outputs[0]) + row * lookup.inner);
      }
    }
  }

  static void AddPicks(const T* picks, std::span<const int64_t> chosen, int64_t inner, T* row) {
    std::array<float, kColumns> sums;
    for (int64_t first = 0; first < inner; first += kColumns) {
      const int64_t count = std::min(kColumns, inner - first);
      std::transform(row + first, row + first + count, sums.begin(), Convert<float, T>);
      for (int64_t pick : chosen) {
        for (int64_t i = 0; i < count; ++i)
          sums[i] += Convert<float>(picks[pick * inner + first + i]);
      }
      std::transform(sums.begin(), sums.begin() + count, row + first, Convert<T, float>);
    }
  }
};

}  // namespace

std::unique_ptr<Kernel> PrepareGather(const plan::TableRows& rows,
                                      const plan::Instruction& instruction, int threads) {
  return std::make_unique<GatherKernel>(rows, instruction.inputs[0], instruction, threads);
}

std::unique_ptr<Kernel> PrepareScatterAdd(const plan::TableRows& rows,
                                          const plan::Instruction& instruction, int threads) {
  const plan::View& table = instruction.outputs[0];
  if (table.type == proto::F16) {
    return std::make_unique<HalfScatterAddKernel<hwy::float16_t>>(rows, table, instruction,
                                                                  threads);
  }
  if (table.type == proto::BF16) {
    return std::make_unique<HalfScatterAddKernel<hwy::bfloat16_t>>(rows, table, instruction,
                                                                   threads);
  }
  return std::make_unique<ScatterKernel<proto::SUM>>(rows, table, instruction, threads);
}

std::unique_ptr<Kernel> PrepareScatterMax(const plan::TableRows& rows,
                                          const plan::Instruction& instruction, int threads) {
  return std::make_unique<ScatterKernel<proto::MAX>>(rows, instruction.outputs[0], instruction,
                                                     threads);
}

}  // namespace apcc::cpu
