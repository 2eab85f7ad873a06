// Variables, by node or store n: vn is a value, xn a thread's vectors of it, tn a thread's share of
// a row reduction, yn a vector on its way out, and cn a thread's totals of columns.
#include "runtime/cuda/fused/source.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_join.h"
#include "runtime/cuda/device_types.h"
#include "runtime/cuda/fused/dataflow.h"
#include "runtime/cuda/fused/fused_headers.h"
#include "runtime/cuda/fused/space.h"
#include "runtime/cuda/fused/text.h"

namespace apcc::cuda::fused {
namespace {

using absl::StrCat;

std::string KernelName(const Step& step) {
  if (step.problem.finishes) return "fused_finish";
  switch (step.schedule.kind) {
    case Schedule::Kind::kMap:
      return "fused_map";
    case Schedule::Kind::kReduce:
      return "fused_reduce";
    case Schedule::Kind::kRows:
      return "fused_rows";
    case Schedule::Kind::kLongRows:
      return "fused_long_rows";
    case Schedule::Kind::kColumns:
      return "fused_columns";
  }
  return "";
}

class Writer {
 public:
  explicit Writer(const Step& step)
      : problem_(step.problem),
        schedule_(step.schedule),
        flow_(Dataflow::For(problem_, schedule_.kind == Schedule::Kind::kRows)),
        rows_(problem_.Count(problem_.rows())),
        columns_(problem_.Count(problem_.columns())),
        index_(schedule_.wide_index ? "u64" : "u32"),
        has_idle_rows_(problem_.ReducesRows() && rows_ % schedule_.block_rows != 0) {
    source_.kernel = {
        .name = KernelName(step), .headers = kFusedHeaders, .threads = schedule_.threads()};
  }

  StepSource Write() && {
    code_.Line("#include \"runtime/cuda/fused/totals.cuh\"");
    OpenKernel();
    for (const int node : flow_.uniform_nodes) Define(node);
    ForEachColumnTotal([&](int i, const Store& store) {
      code_.Line("totals::Columns<", ReductionText(*store.accumulate), ", ",
                 TypeName(WideType(TypeOf(store.node))), ", ", schedule_.items, ", ",
                 schedule_.vector, "> c", i, ";");
    });
    WriteRows();
    ForEachColumnTotal([&](int i, const Store& store) { FinishColumns(i, store); });
    code_.Close();
    source_.kernel.text = code_.text();
    return std::move(source_);
  }

 private:
  // The columns that a thread takes in one go: `items` vectors, of which number i starts at
  // `column`. It skips those where `outside` holds.
  struct Share {
    int items = 1;
    int vector = 1;
    std::string column;
    std::vector<std::string> outside;
  };

  ElementType TypeOf(int node) const { return problem_.nodes[node].type; }
  const Operand& InputOf(int node) const { return problem_.inputs[problem_.nodes[node].input]; }

  template <typename Visitor>
  void ForEachColumnTotal(Visitor visit) {
    for (int i = 0; i < std::ssize(problem_.stores); ++i) {
      if (IsColumnTotal(problem_.stores[i])) visit(i, problem_.stores[i]);
    }
  }

  // An input that is overwritten shares its output's pointer, so no two pointers alias.
  void OpenKernel() {
    std::vector<std::string> parameters;
    for (const Operand* operand : OperandsOf(problem_)) {
      if (std::ranges::count(source_.parameters, operand->place) > 0) continue;
      const bool written = std::ranges::any_of(
          problem_.stores, [&](const Store& store) { return store.to.place == operand->place; });
      parameters.push_back(StrCat(written ? "" : "const ", TypeName(operand->type),
                                  "* __restrict__ p", parameters.size()));
      source_.parameters.push_back(operand->place);
    }
    const int resident = schedule_.resident_blocks;
    code_.Line("extern \"C\" __global__ void __launch_bounds__(", schedule_.threads(),
               resident > 0 ? StrCat(", ", resident) : "", ")");
    code_.Open(source_.kernel.name, "(", absl::StrJoin(parameters, ", "), ") ");
    const int64_t across = schedule_.column_blocks;
    DefineIndex("lane", schedule_.block_rows == 1 ? "threadIdx.x"
                                                  : StrCat("threadIdx.x % ", schedule_.lanes));
    DefineIndex("column_block", schedule_.row_blocks == 1 && across > 1
                                    ? "blockIdx.x"
                                    : StrCat("blockIdx.x % ", across));
    DefineIndex("row_block", StrCat("blockIdx.x / ", across));
  }

  void DefineIndex(std::string_view name, std::string_view value) {
    code_.Line("const ", index_, " ", name, " = ", value, ";");
  }

  std::string Address(const Operand& operand, std::string_view column) const {
    return StrCat("p",
                  std::ranges::find(source_.parameters, operand.place) - source_.parameters.begin(),
                  OffsetText(problem_, operand, problem_.rows(), "row"),
                  OffsetText(problem_, operand, problem_.columns(), column));
  }

  void DefineAs(int node, std::string_view value) {
    code_.Line("const ", TypeName(TypeOf(node)), " v", node, " = ", value, ";");
  }

  // An input must be the same all along the row.
  void Define(int node) {
    const bool loads = problem_.nodes[node].kind == Node::Kind::kInput;
    DefineAs(node, loads ? StrCat("*(", Address(InputOf(node), ""), ")")
                         : ValueText(problem_.nodes[node]));
  }

  std::string Stored(const Store& store) const {
    return ConvertedText(StrCat("v", store.node), TypeOf(store.node), store.to.type);
  }

  void WriteRows() {
    const int64_t step = schedule_.row_blocks * schedule_.block_rows;
    const std::string first = StrCat("row_block * ", schedule_.block_rows);
    const std::string within = StrCat("threadIdx.x / ", schedule_.lanes);
    if (rows_ == 1) {
      code_.Open("");
      if (has_idle_rows_) code_.Line("const bool idle = ", within, " > 0;");
    } else if (!problem_.ReducesRows()) {
      // Loads of several rows can be in flight together if nothing is stored between them.
      if (std::ranges::all_of(problem_.stores, IsColumnTotal)) code_.Line("#pragma unroll 4");
      code_.Open("for (", index_, " row = ", first, " + ", within, "; row < ", rows_,
                 "; row += ", step, ") ");
    } else {
      // Threads past the last row stay, for the shuffles and barriers.
      if (step < rows_) {
        code_.Open("for (", index_, " top = ", first, "; top < ", rows_, "; top += ", step, ") ");
      } else {
        code_.Open("");
        DefineIndex("top", first);
      }
      if (has_idle_rows_) code_.Line("const bool idle = top + ", within, " >= ", rows_, ";");
      DefineIndex("row", StrCat(has_idle_rows_ ? "idle ? top : " : "", "top + ", within));
    }
    WriteRow();
    if (step < rows_ && problem_.ReducesRows() && schedule_.lanes > 32) {
      code_.Line("__syncthreads();");
    }
    code_.Close();
  }

  void WriteRow() {
    if (schedule_.ragged.has_value()) {
      const int vector = schedule_.vector;
      DefineIndex("head", StrCat("(0U - (0U",
                                 OffsetText(problem_, *schedule_.ragged, problem_.rows(), "row"),
                                 ")) % ", vector));
      DefineIndex("tail", StrCat(columns_, " - (", columns_, " - head) % ", vector));
    }
    for (const int node : flow_.kept) DeclareVectors(node, schedule_.items, schedule_.vector);
    for (const Dataflow::Phase& phase : flow_.phases) {
      for (const int node : phase.row_nodes) Define(node);
      for (const int node : phase.reductions) StartReduction(node);
      if (phase.Sweeps()) Sweep(phase);
      for (const int node : phase.reductions) FinishReduction(node);
    }
    for (const Store& store : problem_.stores) {
      if (!store.per_row) continue;
      code_.Line("if (lane == 0", has_idle_rows_ ? " && !idle" : "", ") *(", Address(store.to, ""),
                 Part(store, "column_block"), ") = ", Stored(store), ";");
    }
  }

  static std::string Part(const Store& store, std::string_view block) {
    return store.part_stride == 0 ? "" : StrCat(" + ", block, " * ", store.part_stride);
  }

  void StartReduction(int node) {
    const std::string type = TypeName(WideType(TypeOf(node)));
    if (flow_.exponentials.contains(node)) {
      code_.Line("totals::Exponentials<", type, "> t", node, ";");
    } else {
      code_.Line(type, " t", node, " = ", ReductionText(problem_.nodes[node].reduction),
                 "::Identity<", type, ">();");
    }
  }

  void FinishReduction(int node) {
    std::string share = StrCat("t", node);
    if (const auto found = flow_.exponentials.find(node); found != flow_.exponentials.end()) {
      absl::StrAppend(&share, ".Below(v", found->second.maximum, ")");
    }
    const std::string total =
        StrCat("totals::OfRow<", ReductionText(problem_.nodes[node].reduction), ", ",
               schedule_.lanes, ", ", schedule_.block_rows, ", ", node, ">(", share, ")");
    DefineAs(node, ConvertedText(total, WideType(TypeOf(node)), TypeOf(node)));
  }

  void FinishColumns(int i, const Store& store) {
    const ElementType type = WideType(TypeOf(store.node));
    int& shared_bytes = source_.kernel.dynamic_shared_bytes;
    shared_bytes =
        std::max<int>(shared_bytes, schedule_.threads() * schedule_.vector * ByteWidth(type));
    code_.Open("c", i, ".Finish<", schedule_.lanes, ", ", schedule_.block_rows,
               ">([=](u32 within, ", TypeName(type), " total) ");
    DefineIndex("column", StrCat("column_block * ", schedule_.tile(), " + within"));
    code_.Line("if (column < ", columns_, ") *(", Address(store.to, "column"),
               Part(store, "row_block"), ") = ", ConvertedText("total", type, store.to.type), ";");
    code_.Close(");");
  }

  void Sweep(const Dataflow::Phase& phase) {
    const bool ragged = schedule_.ragged.has_value();
    const int64_t step = schedule_.column_blocks * schedule_.tile();
    const std::string first = StrCat("column_block * ", schedule_.tile(), ragged ? " + head" : "");
    const std::string end = ragged ? "tail" : StrCat(columns_);
    if (step < columns_) {
      code_.Line("#pragma unroll 1");
      code_.Open("for (", index_, " left = ", first, "; left < ", end, "; left += ", step, ") ");
    } else {
      code_.Open("");
      DefineIndex("left", first);
    }
    Share share{schedule_.items, schedule_.vector,
                StrCat("left + (i * ", schedule_.lanes, " + lane) * ", schedule_.vector)};
    if (has_idle_rows_) share.outside.emplace_back("idle");
    Share ends{.column = "lane < head ? lane : tail + (lane - head)", .outside = share.outside};
    if (ragged || columns_ % schedule_.tile() != 0) share.outside.push_back("column >= " + end);
    WriteShare(phase, share);
    code_.Close();
    if (!ragged) return;

    ends.outside.push_back(StrCat("column >= ", columns_));
    code_.Open("if (column_block == 0) ");
    WriteShare(phase, ends);
    code_.Close();
  }

  Access AccessIn(const Share& share, const Operand& operand) const {
    return share.vector == 1 ? Access::kScattered : AccessOf(problem_, schedule_, operand);
  }

  void DeclareVectors(int node, int items, int vector) {
    code_.Line("Vector<", TypeName(TypeOf(node)), ", ", vector, "> x", node, "[", items, "];");
  }

  void OpenItems(const Share& share) {
    code_.OpenUnrolled("i", share.items);
    DefineIndex("column", share.column);
    if (!share.outside.empty()) {
      code_.Line("if (", absl::StrJoin(share.outside, " || "), ") continue;");
    }
  }

  void Load(const Share& share, int node) {
    const Operand& input = InputOf(node);
    const Access access = AccessIn(share, input);
    if (access == Access::kVector) {
      code_.Line("x", node, "[i] = LoadVector<", share.vector, ">(", Address(input, "column"),
                 ");");
    } else if (access == Access::kRepeated || share.vector == 1) {
      code_.Line("x", node, "[i].at[0] = *(", Address(input, "column"), ");");
    } else {
      code_.OpenUnrolled("e", share.vector);
      code_.Line("x", node, "[i].at[e] = *(", Address(input, "(column + e)"), ");");
      code_.Close();
    }
  }

  void WriteShare(const Dataflow::Phase& phase, const Share& share) {
    for (const std::set<int>* loads : {&phase.loads, &phase.cached_loads}) {
      for (const int node : *loads) {
        if (!flow_.kept.contains(node)) DeclareVectors(node, share.items, share.vector);
      }
    }
    if (!phase.loads.empty()) {
      OpenItems(share);
      for (const int node : phase.loads) Load(share, node);
      code_.Close();
    }

    OpenItems(share);
    for (const int node : phase.cached_loads) Load(share, node);
    // What needs a whole vector.
    std::vector<std::string> afterwards;
    for (const int i : phase.stores) {
      const Store& store = problem_.stores[i];
      if (store.accumulate || AccessIn(share, store.to) != Access::kVector) continue;
      code_.Line("Vector<", TypeName(store.to.type), ", ", share.vector, "> y", i, ";");
      afterwards.push_back(StrCat("StoreVector(", Address(store.to, "column"), ", y", i, ");"));
    }
    for (const int node : phase.reductions) {
      if (!flow_.exponentials.contains(node)) continue;
      code_.Line("Vector<", TypeName(TypeOf(node)), ", ", share.vector, "> x", node, ";");
      afterwards.push_back(StrCat("t", node, ".Add(x", node, ");"));
    }
    code_.OpenUnrolled("e", share.vector);
    WritePoint(phase, share);
    code_.Close();
    for (const std::string& line : afterwards) code_.Line(line);
    code_.Close();
  }

  void WritePoint(const Dataflow::Phase& phase, const Share& share) {
    for (const int node : phase.recalled) {
      const bool repeated = problem_.nodes[node].kind == Node::Kind::kInput &&
                            AccessIn(share, InputOf(node)) == Access::kRepeated;
      DefineAs(node, StrCat("x", node, "[i].at[", repeated ? "0" : "e", "]"));
    }
    for (const int node : phase.computed) {
      Define(node);
      if (flow_.kept.contains(node)) code_.Line("x", node, "[i].at[e] = v", node, ";");
    }
    for (const int node : phase.reductions) {
      const Node& reduction = problem_.nodes[node];
      if (const auto found = flow_.exponentials.find(node); found != flow_.exponentials.end()) {
        code_.Line("x", node, ".at[e] = v", found->second.terms, ";");
      } else {
        code_.Line("t", node, " = ", ReductionText(reduction.reduction), "::Combine(t", node,
                   ", Widen(v", reduction.arguments[0], "));");
      }
    }
    for (const int i : phase.stores) {
      const Store& store = problem_.stores[i];
      if (store.accumulate) {
        code_.Line("c", i, ".Add(i, e, Widen(v", store.node, "));");
      } else if (AccessIn(share, store.to) == Access::kVector) {
        code_.Line("y", i, ".at[e] = ", Stored(store), ";");
      } else {
        code_.Line("*(", Address(store.to, "(column + e)"), ") = ", Stored(store), ";");
      }
    }
  }

  const Problem& problem_;
  const Schedule& schedule_;
  Dataflow flow_;
  int64_t rows_;
  int64_t columns_;
  std::string_view index_;
  bool has_idle_rows_;
  Code code_;
  StepSource source_;
};

}  // namespace

StepSource WriteSource(const Step& step) { return Writer(step).Write(); }

}  // namespace apcc::cuda::fused
