#include "runtime/cuda/attention/launches.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/status/status_macros.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/substitute.h"
#include "runtime/cuda/attention/tiling.h"
#include "support/rounding.h"

namespace apcc::cuda::attention {
namespace {

// Kernels count batches, rows and columns in 32 bits. Offsets have 64.
constexpr int64_t kLargestCount = int64_t{1} << 30;
// Kept dropout takes a bit or more for each score. Beyond this, each kernel draws it again.
constexpr int64_t kMostDropBytes = int64_t{64} << 20;

class Planner {
 public:
  Planner(const Operands& operands, const Tiling& tiling)
      : operands_(operands),
        tiling_(tiling),
        batch_(operands.batch()),
        query_tiles_(DivideUp(operands.queries(), tiling.owned)),
        problem_(operands, tiling) {}

  Launches Plan() && {
    AddSurvey();
    if (operands_.is_backward()) {
      AddStatistics();
      AddGradients();
    } else {
      problem_.Flag("kWritesDrops", false).Flag("kReadsDrops", false);
      launches_.push_back(problem_.Write("result", operands_.outputs[0])
                              .Finish("attention_forward", "forward.cuh", "Forward",
                                      Blocks(operands_.queries(), tiling_.values.chunks)));
    }
    return {std::move(launches_), scratch_.bytes()};
  }

 private:
  int64_t Blocks(int64_t rows, int64_t chunks) const {
    return ElementCount(batch_) * DivideUp(rows, tiling_.owned) * chunks;
  }

  // Finds the tiles that masks hide wholly or not at all. A single tile is not worth a launch.
  void AddSurvey() {
    const absl::Span<const Operand> tested = operands_.Tested();
    const int64_t down = DivideUp(operands_.queries(), tiling_.passed);
    const int64_t across = DivideUp(operands_.keys(), tiling_.passed);
    const bool surveys = !tested.empty() && down * across > 1;
    problem_.Flag("kSurveys", surveys);
    if (!surveys) return;
    std::vector<bool> shared(batch_.size());
    for (size_t d = 0; d < batch_.size(); ++d) {
      shared[d] = std::ranges::all_of(tested, [d](const Operand& view) { return view.Repeats(d); });
    }
    const Dimensions surveyed(batch_, [&](size_t d) { return !shared[d]; });
    const Operand sights = scratch_.Add(proto::U8, operands_.BatchOf(down, across), shared);
    Launch survey =
        ProblemSource(problem_)
            .Write("sights", sights)
            .Batches("Surveyed", surveyed)
            .Finish("attention_survey", "tile.cuh", "Survey", surveyed.count() * down * across);
    survey.source.dynamic_shared_bytes = 0;
    launches_.push_back(std::move(survey));
    problem_.Read("sights", sights);
  }

  void AddStatistics() {
    const Operand statistics =
        scratch_.Add(operands_.real_type(), operands_.BatchOf(operands_.queries(), 4));
    const Operand revisited = scratch_.Add(proto::U8, operands_.BatchOf(query_tiles_, 1));
    ProblemSource first = problem_;
    first.Write("statistics", statistics).Write("revisited", revisited);
    problem_.Read("statistics", statistics).Read("revisited", revisited);

    const int64_t key_tiles = DivideUp(operands_.keys(), tiling_.passed);
    const Shape words = operands_.BatchOf(query_tiles_, key_tiles * tiling_.threads());
    const bool keeps_drops = operands_.op.dropout > 0 && key_tiles > 1 &&
                             ElementCount(words) * ByteWidth(proto::U32) <= kMostDropBytes;
    if (keeps_drops) {
      const Operand drops = scratch_.Add(proto::U32, words);
      first.Write("drops", drops);
      problem_.Read("drops", drops);
    }
    first.Flag("kWritesDrops", keeps_drops).Flag("kReadsDrops", false);
    problem_.Flag("kWritesDrops", false).Flag("kReadsDrops", keeps_drops);
    launches_.push_back(first.Finish("attention_statistics", "backward.cuh", "Statistics",
                                     Blocks(operands_.queries(), 1)));
  }

  void AddGradients() {
    std::array<const Operand*, Operands::kFirstBias> of = {};
    for (size_t i = 0; i < operands_.outputs.size(); ++i) {
      const int input = operands_.op.gradients[i];
      if (input < Operands::kFirstBias) {
        of[input] = &operands_.outputs[i];
      } else {
        AddBiasGradient(operands_.outputs[i]);
      }
    }
    AddRowGradients(of[Operands::kQueries], nullptr, nullptr);
    AddRowGradients(nullptr, of[Operands::kKeys], of[Operands::kValues]);
    launches_.insert(launches_.end(), sums_.begin(), sums_.end());
  }

  // Somewhere to write terms of this shape, which are summed into `gradient` at the end.
  Operand TermsOf(const Operand& gradient, const Shape& shape) {
    Operand terms = scratch_.Add(operands_.real_type(), shape);
    sums_.push_back(SumLaunch(terms, gradient));
    return terms;
  }

  // Each query head of a group has its own blocks, since few key heads would not fill a GPU.
  void AddRowGradients(const Operand* queries, const Operand* keys, const Operand* values) {
    ProblemSource problem = problem_;
    int64_t chunks = 0;
    const auto write = [&](std::string_view name, const Operand* gradient,
                           const Tiling::Columns& columns) {
      if (gradient == nullptr) return;
      problem.Write(name, gradient->RepeatsAny() ? TermsOf(*gradient, gradient->shape) : *gradient);
      chunks = std::max(chunks, columns.chunks);
    };
    write("query_gradient", queries, tiling_.keys);
    write("key_gradient", keys, tiling_.keys);
    write("value_gradient", values, tiling_.values);
    if (chunks == 0) return;
    launches_.push_back(
        problem.Constant("kGradientChunks", chunks)
            .Finish(queries != nullptr ? "attention_query_gradient" : "attention_key_gradients",
                    "backward.cuh",
                    absl::Substitute("RowGradients<$0, $1, $2>", queries != nullptr,
                                     keys != nullptr, values != nullptr),
                    Blocks(queries != nullptr ? operands_.queries() : operands_.keys(), chunks)));
  }

  // Terms of a whole matrix would be as large as the scores, so the kernel itself sums those.
  void AddBiasGradient(const Operand& gradient) {
    const auto folded = [&](size_t d, int64_t tile) {
      return gradient.Repeats(d) ? std::min(gradient.shape[d], tile) : gradient.shape[d];
    };
    const size_t rows = batch_.size();
    const Operand target =
        gradient.Repeats(rows) || gradient.Repeats(rows + 1)
            ? TermsOf(gradient, operands_.BatchOf(folded(rows, tiling_.owned),
                                                  folded(rows + 1, tiling_.passed)))
            : gradient;
    const Dimensions kept(batch_, [&](size_t d) { return !target.Repeats(d); });
    const Dimensions summed(batch_, [&](size_t d) { return target.Repeats(d); });
    launches_.push_back(ProblemSource(problem_)
                            .Write("bias_gradient", target)
                            .Batches("Kept", kept)
                            .Batches("Summed", summed)
                            .Constant("kSummedBatches", summed.count())
                            .Finish("attention_bias_gradient", "backward.cuh", "BiasGradient",
                                    kept.count() * DivideUp(target.rows(), tiling_.owned) *
                                        DivideUp(target.columns(), tiling_.passed)));
  }

  const Operands& operands_;
  Tiling tiling_;
  Shape batch_;
  int64_t query_tiles_;
  // What all further kernels get.
  ProblemSource problem_;
  ScratchLayout scratch_;
  std::vector<Launch> launches_;
  std::vector<Launch> sums_;
};

}  // namespace

absl::StatusOr<Launches> PlanLaunches(const Operands& operands, const DeviceProperties& device) {
  const int64_t batches = ElementCount(operands.batch());
  if (batches == 0 || operands.queries() == 0) {
    Launches zeros;
    for (size_t i = 0; i < operands.op.gradients.size(); ++i) {
      Launch launch = ZerosLaunch(operands.outputs[i]);
      if (launch.blocks > 0) zeros.in_order.push_back(std::move(launch));
    }
    return zeros;
  }
  if (std::max({batches, operands.queries(), operands.keys(), operands.key_size(),
                operands.value_size()}) > kLargestCount) {
    return absl::UnimplementedError(absl::StrCat("attention on a GPU takes at most ", kLargestCount,
                                                 " heads, queries, keys and columns on each rank"));
  }
  ABSL_ASSIGN_OR_RETURN(const Tiling tiling, ChooseTiling(operands, device));
  return Planner(operands, tiling).Plan();
}

}  // namespace apcc::cuda::attention
