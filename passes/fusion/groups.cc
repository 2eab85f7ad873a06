#include "passes/fusion/groups.h"

#include <deque>

#include "absl/container/flat_hash_map.h"
#include "llvm/ADT/DenseMap.h"
#include "passes/fusion/views.h"
#include "passes/support/block_order.h"
#include "passes/support/op_kinds.h"
#include "passes/support/op_signature.h"

namespace apcc {
namespace {

// Keeps a kernel's live values within the cache, or within a GPU's registers.
constexpr size_t kLargestGroup = 64;

// A kernel's index space.
struct Domain {
  Loops loops;
  // The length of a row, once some op reduces rows.
  std::optional<LocalSize> columns;
};

std::optional<Domain> Unify(const Domain& a, const Domain& b) {
  if (a.columns && b.columns && *a.columns != *b.columns) return std::nullopt;
  std::optional<Loops> loops = CommonLoops(a.loops, b.loops);
  if (!loops) return std::nullopt;
  return Domain{*std::move(loops), a.columns ? a.columns : b.columns};
}

struct Group {
  SmallVector<Operation*> ops;
  Domain domain;
  int section = 0;
  bool open = true;
};

// What a kernel computes for a value.
enum class Extent : uint8_t { kPerPoint, kPerRow, kAccumulated };

struct Member {
  Group* group = nullptr;
  Extent extent = Extent::kPerPoint;
};

// How an op sees a member through the views between them.
enum class Sight : uint8_t { kSameOrder, kRepeatedAlongRow, kOther };

Sight FindSight(Value operand) {
  const StridedView view = ViewOf(operand);
  StridedView expected = StridedView::Dense(LocalCount(RootOf(operand)));
  bool repeats = false;
  for (Value v = operand; IsView(v.getDefiningOp()); v = v.getDefiningOp()->getOperand(0)) {
    if (!llvm::isa<ReshapeOp, BroadcastOp>(v.getDefiningOp())) return Sight::kOther;
    repeats |= llvm::isa<BroadcastOp>(v.getDefiningOp());
  }
  if (!repeats) return Sight::kSameOrder;
  const std::optional<LocalSize> columns =
      LocalCount(operand).DividedBy(LocalCount(RootOf(operand)));
  if (!columns) return Sight::kOther;
  expected.Append({*columns, {0}});
  return view == expected ? Sight::kRepeatedAlongRow : Sight::kOther;
}

// The loops that the op's operands and result need. Views were resolved so that they exist.
Loops FindLoops(Operation* op) {
  auto reduce = llvm::dyn_cast<ReduceOp>(op);
  Loops loops = reduce ? ReductionTarget(reduce).loops() : Loops{LocalCount(op->getResult(0))};
  for (Value operand : op->getOperands()) {
    loops = CommonLoops(loops, ViewOf(operand).loops()).value_or(loops);
  }
  return loops;
}

class Grouper {
 public:
  void Visit(Operation* op) {
    if (auto section = llvm::dyn_cast<SectionOp>(op)) {
      ++section_;
      joins_siblings_ = section.getKind() == "update";
    }
    if (IsView(op)) return;
    if (auto assign = llvm::dyn_cast<AssignOp>(op)) CloseReaders(assign.getState());
    if (IsMapOrReduce(op) && !JoinPerRow(op)) JoinPerPoint(op);
    // Whatever the op reads and did not join must have run before it.
    const Group* own = op->getNumResults() == 1 ? members_.lookup(op->getResult(0)).group : nullptr;
    for (Value operand : op->getOperands()) {
      Group* source = members_.lookup(RootOf(operand)).group;
      if (source != nullptr && source != own) source->open = false;
      if (joins_siblings_ && llvm::isa<MapOp>(op) && !SplatValue(operand)) {
        last_readers_[operand] = op->getResult(0);
      }
    }
  }

  std::vector<SmallVector<Operation*>> TakeGroups() {
    std::vector<SmallVector<Operation*>> result;
    for (Group& group : groups_) {
      if (group.ops.empty()) continue;
      llvm::sort(group.ops, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
      result.push_back(std::move(group.ops));
    }
    return result;
  }

 private:
  Sight SightOf(Value operand) {
    const auto [entry, is_new] = sights_.try_emplace(ViewSignatureOf(operand));
    if (is_new) entry->second = FindSight(operand);
    return entry->second;
  }

  Loops LoopsOf(Operation* op) {
    const auto [entry, is_new] = loops_.try_emplace(KernelSignatureOf(op));
    if (is_new) entry->second = FindLoops(op);
    return entry->second;
  }

  // A group runs where its last op is, which must not be after the state has changed.
  void CloseReaders(Value state) {
    AnyReader(state, [&](Operation* reader) {
      if (reader->getNumResults() != 1) return false;
      if (Group* group = members_.lookup(reader->getResult(0)).group) group->open = false;
      return false;
    });
  }

  Group* OpenGroupOf(Value operand) const {
    Group* group = members_.lookup(RootOf(operand)).group;
    return group != nullptr && group->open && group->section == section_ ? group : nullptr;
  }

  // Whether `test` holds for each of the op's operands that come from `group`.
  bool ReadsOnly(Operation* op, const Group* group, llvm::function_ref<bool(Extent, Sight)> test) {
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      const Member member = members_.lookup(RootOf(operand));
      return member.group != group || test(member.extent, SightOf(operand));
    });
  }

  // A map of a row's statistics, such as a variance's square root.
  bool JoinPerRow(Operation* op) {
    if (!llvm::isa<MapOp>(op)) return false;
    for (Value operand : op->getOperands()) {
      Group* group = OpenGroupOf(operand);
      if (group == nullptr || group->ops.size() >= kLargestGroup ||
          !ReadsOnly(op, group, [](Extent extent, Sight sight) {
            return extent == Extent::kPerRow && sight == Sight::kSameOrder;
          })) {
        continue;
      }
      Domain own{LoopsOf(op)};
      own.loops.push_back(group->domain.columns.value_or(LocalSize()));
      if (std::optional<Domain> domain = Unify(group->domain, own)) {
        group->domain = *std::move(domain);
        Add(op, *group, Extent::kPerRow);
        return true;
      }
    }
    return false;
  }

  // The groups that give the op's operands. In the update, also those that read the same, so that
  // a gradient is read once for its norm and its parameter.
  SmallVector<Group*> Candidates(Operation* op) const {
    SmallVector<Value> related(op->getOperands());
    for (Value operand : op->getOperands()) {
      if (Value sibling = last_readers_.lookup(operand)) related.push_back(sibling);
    }
    SmallVector<Group*> groups;
    for (Value value : related) {
      if (Group* group = OpenGroupOf(value)) groups.push_back(group);
    }
    return groups;
  }

  void JoinPerPoint(Operation* op) {
    Group* own = &groups_.emplace_back(Group{{}, {LoopsOf(op)}, section_});
    for (Group* source : Candidates(op)) {
      if (source == own || source->ops.empty() ||
          own->ops.size() + source->ops.size() >= kLargestGroup ||
          !ReadsOnly(op, source, [](Extent extent, Sight sight) {
            return (extent == Extent::kPerPoint && sight == Sight::kSameOrder) ||
                   (extent == Extent::kPerRow && sight == Sight::kRepeatedAlongRow);
          })) {
        continue;
      }
      if (std::optional<Domain> domain = Unify(own->domain, source->domain)) {
        for (Operation* moved : std::exchange(own->ops, {})) {
          Add(moved, *source, members_[moved->getResult(0)].extent);
        }
        own = source;
        own->domain = *std::move(domain);
      }
    }
    auto reduce = llvm::dyn_cast<ReduceOp>(op);
    Add(op, *own, reduce ? ExtentOfReduce(reduce, own->domain) : Extent::kPerPoint);
  }

  // A reduction of trailing dimensions makes them the row, unless the kernel has another. A total
  // accumulates instead, so that threads can share it.
  static Extent ExtentOfReduce(ReduceOp op, Domain& domain) {
    const int64_t kept = RankOf(op);
    const LocalSize columns =
        LocalSize::Of(absl::MakeConstSpan(ShardingOf(op.getInput()).dims).subspan(kept));
    if (kept == 0 || op.getDims().empty() || op.getDims().front() != kept || columns.IsOne() ||
        columns.scale == 0 || domain.columns.value_or(columns) != columns) {
      return Extent::kAccumulated;
    }
    domain.columns = columns;
    op.setAlongRow(true);
    return Extent::kPerRow;
  }

  void Add(Operation* op, Group& group, Extent extent) {
    group.ops.push_back(op);
    members_[op->getResult(0)] = {&group, extent};
  }

  std::deque<Group> groups_;
  llvm::DenseMap<Value, Member> members_;
  // For each value that a map of the update reads, the latest such map's result.
  llvm::DenseMap<Value, Value> last_readers_;
  absl::flat_hash_map<OpSignature, Sight> sights_;
  absl::flat_hash_map<OpSignature, Loops> loops_;
  int section_ = 0;
  bool joins_siblings_ = false;
};

}  // namespace

std::vector<SmallVector<Operation*>> FindFusionGroups(ProgramOp program) {
  Grouper grouper;
  for (Operation& op : *program.getBody()) grouper.Visit(&op);
  return grouper.TakeGroups();
}

}  // namespace apcc
