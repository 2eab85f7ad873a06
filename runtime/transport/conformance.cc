#include "runtime/transport/conformance.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "absl/functional/function_ref.h"
#include "gmock/gmock.h"
#include "runtime/testing/programs.h"
#include "support/status_is.h"

namespace apcc::runtime {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsNan;

Values Tabulate(int64_t count, absl::FunctionRef<double(int64_t)> value) {
  Values values(count);
  for (int64_t i = 0; i < count; ++i) values[i] = value(i);
  return values;
}

// 100 * rank + first, 100 * rank + first + 1...
Values Tagged(int64_t rank, int64_t count, int64_t first = 0) {
  return Tabulate(count, [&](int64_t i) { return static_cast<double>(100 * rank + first + i); });
}

// Small enough for its sums to be exact in every type.
double SmallValue(ElementType type, int64_t rank, int64_t i) {
  const int64_t value = (i * 5 + rank * 3 + i / 7 * rank) % 11;
  if (type == proto::BOOL) return value == 0 ? 1 : 0;
  return static_cast<double>(IsUnsigned(type) ? value : value - 8);
}

double ReduceSmallValues(ElementType type, proto::Reduction reduction, int ranks, int64_t i) {
  const Values parts = Tabulate(ranks, [&](int64_t rank) { return SmallValue(type, rank, i); });
  if (reduction == proto::MAX || type == proto::BOOL) return std::ranges::max(parts);
  return std::accumulate(parts.begin(), parts.end(), 0.0);
}

// 0, 1, 2...
std::vector<int64_t> Ascending(int ranks) {
  std::vector<int64_t> group(ranks);
  std::iota(group.begin(), group.end(), 0);
  return group;
}

plan::Instruction WithReduction(proto::Reduction reduction, plan::Instruction instruction) {
  std::get<plan::Collective>(instruction.operation).reduction = reduction;
  return instruction;
}

plan::Instruction OfKind(proto::CollectiveKind kind, plan::Instruction exchange) {
  std::get<plan::Collective>(exchange.operation).kind = kind;
  return exchange;
}

void AddMove(plan::Instruction& instruction, plan::Collective::Move move, const plan::View& input,
             const plan::View& output) {
  std::get<plan::Collective>(instruction.operation).moves.push_back(std::move(move));
  instruction.inputs.push_back(input);
  instruction.outputs.push_back(output);
}

std::vector<ElementType> EveryType() {
  std::vector<ElementType> types;
  for (int number = proto::F32; number <= proto::ElementType_MAX; ++number) {
    types.push_back(static_cast<ElementType>(number));
  }
  return types;
}

Values SmallValues(const Rank& rank, const plan::View& view) {
  return Tabulate(view.shape[0],
                  [&](int64_t i) { return SmallValue(view.type, rank.program.rank, i); });
}

// One instruction for each reduction, in place and not, with a move for each type and size.
void CheckAllReduce(const RankFactory& factory, int ranks) {
  Programs programs = EmptyPrograms(ranks);
  for (int channel = 0; channel < 4; ++channel) {
    plan::Instruction instruction{
        plan::Collective{.channel = channel,
                         .reduction = channel < 2 ? proto::SUM : proto::MAX,
                         .group = Ascending(ranks)}};
    for (ElementType type : EveryType()) {
      for (int64_t count : {0, 1, 65, 4099}) {
        const plan::View input = AddBuffer(programs, count, type);
        AddMove(instruction, {}, input, channel % 2 ? input : AddBuffer(programs, count, type));
      }
    }
    AppendToAll(programs, instruction);
  }
  const std::vector<plan::Instruction>& instructions = programs[0].sections[0].instructions;

  const auto executor = Start(factory.make(programs));
  for (const Rank& rank : executor->ranks()) {
    for (const plan::Instruction& instruction : instructions) {
      for (const plan::View& view : instruction.inputs) {
        WriteValues(rank, view, SmallValues(rank, view));
      }
    }
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const plan::Instruction& instruction : instructions) {
    const proto::Reduction reduction = std::get<plan::Collective>(instruction.operation).reduction;
    for (size_t move = 0; move < instruction.inputs.size(); ++move) {
      const plan::View& input = instruction.inputs[move];
      const plan::View& output = instruction.outputs[move];
      SCOPED_TRACE(testing::Message()
                   << ranks << " ranks, " << proto::Reduction_Name(reduction) << " of "
                   << TypeName(input.type, input.shape) << (input == output ? ", in place" : ""));
      const Values expected = Tabulate(output.shape[0], [&](int64_t i) {
        return ReduceSmallValues(output.type, reduction, ranks, i);
      });
      for (const Rank& rank : executor->ranks()) {
        EXPECT_EQ(ReadValues(rank, output), expected);
        if (input != output) EXPECT_EQ(ReadValues(rank, input), SmallValues(rank, input));
      }
    }
  }
}

TEST_P(TransportConformance, AllReducesEveryTypeAndSize) {
  for (int ranks = 1; ranks <= UpTo(4); ++ranks) CheckAllReduce(GetParam(), ranks);
}

TEST_P(TransportConformance, IntegerSumsWrapRound) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 2, proto::I8);
  const plan::View y = AddBuffer(programs, 2, proto::I16);
  const plan::View z = AddBuffer(programs, 1, proto::U16);
  int channel = 0;
  for (const plan::View& view : {x, y, z})
    AppendToAll(programs, AllReduce(channel++, {0, 1}, view));
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    WriteValues(rank, x, {100, -100});
    WriteValues(rank, y, {30000, -30000});
    WriteValues(rank, z, {40000});
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    EXPECT_THAT(ReadValues(rank, x), ElementsAre(-56, 56));
    EXPECT_THAT(ReadValues(rank, y), ElementsAre(-5536, 5536));
    EXPECT_THAT(ReadValues(rank, z), ElementsAre(14464));
  }
}

TEST_P(TransportConformance, MaxKeepsInfinitiesAndNanFromAnyRank) {
  constexpr int64_t kCount = 99;
  const int ranks = UpTo(3);
  Programs programs = EmptyPrograms(ranks);
  plan::Instruction max{plan::Collective{.reduction = proto::MAX, .group = Ascending(ranks)}};
  for (ElementType type : {proto::F32, proto::F64, proto::F16, proto::BF16}) {
    const plan::View x = AddBuffer(programs, kCount + 3, type);
    AddMove(max, {}, x, x);
  }
  AppendToAll(programs, max);
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    Values values = Tabulate(kCount, [&](int64_t i) {
      if (i % ranks == rank.program.rank) return i % 5 == 0 ? -NAN : NAN;
      return i % 7 == 0 ? INFINITY : 1;
    });
    const bool first = rank.program.rank == 0;
    values.insert(values.end(), {-INFINITY, first ? INFINITY : 1, first ? -INFINITY : -2});
    for (const plan::View& x : max.inputs) WriteValues(rank, x, values);
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    for (const plan::View& x : max.outputs) {
      EXPECT_THAT(ReadValues(rank, Part(x, 0, kCount)), Each(IsNan())) << TypeName(x.type);
      EXPECT_THAT(ReadValues(rank, Part(x, kCount, 3)), ElementsAre(-INFINITY, INFINITY, -2));
    }
  }
}

// Rank 0's sums are sent round, so that each rank can compare them with its own.
TEST_P(TransportConformance, InexactSumsAreEqualOnAllRanks) {
  constexpr int64_t kCount = 1000;
  const int ranks = UpTo(4);
  Programs programs = EmptyPrograms(ranks);
  const plan::View x = AddBuffer(programs, kCount);
  const plan::View copy = AddBuffer(programs, kCount);
  AppendToAll(programs, AllReduce(0, Ascending(ranks), x));
  for (int rank = 1; rank < ranks; ++rank) {
    Append(programs[0], Exchange(rank, x, {{rank, 0, kCount}}, copy, {}));
    Append(programs[rank], Exchange(rank, x, {}, copy, {{0, 0, kCount}}));
  }
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    WriteValues(rank, x, Tabulate(kCount, [&](int64_t i) {
                  return std::tan(static_cast<double>(i * 4 + rank.program.rank));
                }));
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    if (rank.program.rank != 0) EXPECT_EQ(ReadValues(rank, x), ReadValues(rank, copy));
  }
}

// Ways to cut a buffer for a group that runs from the last rank to the first: evenly, unevenly with
// an empty block, evenly against the group's order, and into nothing.
std::vector<std::vector<Message>> Cuts(int ranks) {
  std::vector<std::vector<Message>> cuts(4);
  int64_t uneven = 0;
  for (int64_t place = 0; place < ranks; ++place) {
    const int64_t rank = ranks - 1 - place;
    const int64_t count = place == 1 ? 0 : 5 - place;
    cuts[0].push_back({rank, 3 * place, 3});
    cuts[1].push_back({rank, std::exchange(uneven, uneven + count), count});
    cuts[2].push_back({rank, 3 * rank, 3});
    cuts[3].push_back({rank, 0, 0});
  }
  return cuts;
}

// Adds an all-gather or a reduce-scatter with a move for each type and cut. One element follows
// each view, and must stay as it is.
void AddBlockwise(Programs& programs, plan::Collective collective) {
  const int ranks = static_cast<int>(programs.size());
  for (int64_t rank = ranks - 1; rank >= 0; --rank) collective.group.push_back(rank);
  AppendToAll(programs, {collective});
  for (ElementType type : EveryType()) {
    for (const std::vector<Message>& blocks : Cuts(ranks)) {
      int64_t total = 0;
      for (const Message& block : blocks) total += block.count;
      const plan::View whole = Part(AddBuffer(programs, total + 1, type), 0, total);
      const plan::View shard = AddBuffer(programs, total + 1, type);
      for (const Message& own : blocks) {
        plan::Instruction& instruction = programs[own.peer].sections[0].instructions.back();
        if (collective.kind == proto::ALL_GATHER) {
          AddMove(instruction, {.receives = blocks}, Part(shard, 0, own.count), whole);
        } else {
          AddMove(instruction, {.sends = blocks}, whole, Part(shard, 0, own.count));
        }
      }
    }
  }
}

// What the output of a move should hold on a rank.
using Expectation = absl::FunctionRef<Values(const plan::Collective&, const plan::Collective::Move&,
                                             const plan::View& output, int64_t rank)>;

void CheckBlockwise(Executor& executor, Expectation expectation) {
  const auto padded = [](const plan::View& view) { return Part(view, 0, view.shape[0] + 1); };
  for (const Rank& rank : executor.ranks()) {
    for (const plan::Instruction& instruction : rank.program.sections[0].instructions) {
      for (const plan::View& in : instruction.inputs) WriteValues(rank, in, SmallValues(rank, in));
      for (const plan::View& out : instruction.outputs) {
        WriteValues(rank, padded(out), Values(out.shape[0] + 1, 1));
      }
    }
  }
  ABSL_ASSERT_OK(executor.Step());
  for (const Rank& rank : executor.ranks()) {
    for (const plan::Instruction& instruction : rank.program.sections[0].instructions) {
      const auto& collective = std::get<plan::Collective>(instruction.operation);
      for (size_t i = 0; i < collective.moves.size(); ++i) {
        const plan::View& in = instruction.inputs[i];
        const plan::View& out = instruction.outputs[i];
        SCOPED_TRACE(testing::Message() << TypeName(in.type) << ", move " << i << " of channel "
                                        << collective.channel << ", rank " << rank.program.rank);
        Values expected = expectation(collective, collective.moves[i], out, rank.program.rank);
        expected.push_back(1);
        EXPECT_EQ(ReadValues(rank, padded(out)), expected);
        EXPECT_EQ(ReadValues(rank, in), SmallValues(rank, in));
      }
    }
  }
}

TEST_P(TransportConformance, AllGathersEvenUnevenAndEmptyBlocks) {
  for (int ranks : {1, UpTo(3)}) {
    Programs programs = EmptyPrograms(ranks);
    AddBlockwise(programs, {.kind = proto::ALL_GATHER});
    CheckBlockwise(*Start(GetParam().make(programs)),
                   [](const auto&, const auto& move, const plan::View& output, int64_t) {
                     Values whole(output.shape[0]);
                     for (const Message& block : move.receives) {
                       for (int64_t i = 0; i < block.count; ++i) {
                         whole[block.offset + i] = SmallValue(output.type, block.peer, i);
                       }
                     }
                     return whole;
                   });
  }
}

TEST_P(TransportConformance, ReduceScattersEvenUnevenAndEmptyBlocks) {
  for (int ranks : {1, UpTo(3)}) {
    Programs programs = EmptyPrograms(ranks);
    AddBlockwise(programs, {.kind = proto::REDUCE_SCATTER, .channel = 0, .reduction = proto::SUM});
    AddBlockwise(programs, {.kind = proto::REDUCE_SCATTER, .channel = 1, .reduction = proto::MAX});
    CheckBlockwise(*Start(GetParam().make(programs)), [&](const auto& collective, const auto& move,
                                                          const plan::View& output, int64_t rank) {
      const Message& own = *std::ranges::find(move.sends, rank, &Message::peer);
      return Tabulate(own.count, [&](int64_t i) {
        return ReduceSmallValues(output.type, collective.reduction, ranks, own.offset + i);
      });
    });
  }
}

TEST_P(TransportConformance, BroadcastsFromTheGroupsFirstRank) {
  Programs programs = EmptyPrograms(UpTo(3));
  std::vector<int64_t> group = Ascending(UpTo(3));
  std::ranges::rotate(group, group.begin() + 1);
  const std::vector<plan::View> views = {AddBuffer(programs, 2), AddBuffer(programs, 0),
                                         AddBuffer(programs, 3, proto::I16)};
  AppendToAll(programs, {plan::Collective{.kind = proto::BROADCAST,
                                          .group = group,
                                          .moves = std::vector<plan::Collective::Move>(3)},
                         0, views, views});
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    for (const plan::View& view : views) {
      WriteValues(rank, view, Tagged(rank.program.rank, view.shape[0]));
    }
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    EXPECT_THAT(ReadValues(rank, views[0]), ElementsAre(100, 101));
    EXPECT_THAT(ReadValues(rank, views[2]), ElementsAre(100, 101, 102));
  }
}

// Every rank sends first, which hangs unless an exchange's messages progress together.
TEST_P(TransportConformance, ExchangesRoundARingAndWithItself) {
  const int ranks = UpTo(3);
  Programs programs = EmptyPrograms(ranks);
  const plan::View from = AddBuffer(programs, 3);
  const plan::View to = AddBuffer(programs, 3);
  const auto before = [&](int64_t rank) { return (rank + ranks - 1) % ranks; };
  for (int64_t rank = 0; rank < ranks; ++rank) {
    Append(programs[rank], Exchange(0, from, {{(rank + 1) % ranks, 1, 2}, {rank, 0, 1}}, to,
                                    {{before(rank), 0, 2}, {rank, 2, 1}}));
  }
  const auto executor = Start(GetParam().make(programs));
  for (int step = 0; step < 20; ++step) {
    for (const Rank& rank : executor->ranks()) {
      WriteValues(rank, from, Tagged(rank.program.rank, 3, step));
    }
    ABSL_ASSERT_OK(executor->Step());
    for (const Rank& rank : executor->ranks()) {
      const Values previous = Tagged(before(rank.program.rank), 3, step);
      EXPECT_THAT(ReadValues(rank, to),
                  ElementsAre(previous[1], previous[2], 100 * rank.program.rank + step));
    }
  }
}

// Rank r gets r + 1 elements from each.
TEST_P(TransportConformance, AllToAllMovesUnevenBlocks) {
  const int ranks = UpTo(3);
  const auto start_of = [](int64_t rank) { return rank * (rank + 1) / 2; };
  Programs programs = EmptyPrograms(ranks);
  const plan::View from = AddBuffer(programs, start_of(ranks));
  const plan::View to = AddBuffer(programs, 9);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    std::vector<Message> sends;
    std::vector<Message> receives;
    for (int64_t peer = 0; peer < ranks; ++peer) {
      sends.push_back({peer, start_of(peer), peer + 1});
      receives.push_back({peer, peer * (rank + 1), rank + 1});
    }
    Append(programs[rank],
           OfKind(proto::ALL_TO_ALL,
                  Exchange(0, from, sends, Part(to, 0, ranks * (rank + 1)), receives)));
  }
  const std::vector<Values> of_three = {
      {0, 100, 200}, {1, 2, 101, 102, 201, 202}, {3, 4, 5, 103, 104, 105, 203, 204, 205}};
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    WriteValues(rank, from, Tagged(rank.program.rank, from.shape[0]));
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    Values expected = of_three[rank.program.rank];
    expected.resize(ranks * (rank.program.rank + 1));
    EXPECT_EQ(ReadValues(rank, Part(to, 0, std::ssize(expected))), expected);
  }
}

// The ranks rotate their shards, except that a third or later last one keeps its own.
TEST_P(TransportConformance, PermutesWholeShards) {
  const int ranks = UpTo(4);
  const int64_t ring = std::max(2, ranks - 1);
  const auto turned = [&](int64_t rank, int64_t by) {
    return rank < ring ? (rank + ring + by) % ring : rank;
  };
  Programs programs = EmptyPrograms(ranks);
  const plan::View from = AddBuffer(programs, 2);
  const plan::View to = AddBuffer(programs, 2);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    Append(programs[rank], OfKind(proto::PERMUTE, Exchange(0, from, {{turned(rank, -1), 0, 2}}, to,
                                                           {{turned(rank, 1), 0, 2}})));
  }
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) WriteValues(rank, from, Tagged(rank.program.rank, 2));
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    EXPECT_EQ(ReadValues(rank, to), Tagged(turned(rank.program.rank, 1), 2));
  }
}

TEST_P(TransportConformance, TheEndsOfAMessageMayBeOnDifferentStreams) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 2);
  Append(programs[0], Exchange(0, x, {{1, 0, 2}}, x, {}));
  Append(programs[1], Exchange(0, x, {}, x, {{0, 0, 2}}));
  programs[1].sections[0].instructions[0].stream = 1;
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) WriteValues(rank, x, Tagged(rank.program.rank, 2));
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) EXPECT_THAT(ReadValues(rank, x), ElementsAre(0, 1));
}

// More than NCCL's 4 MiB of buffers hold, and of an odd length. x goes round a ring into y, and
// then has its maximum taken. Most of y is summed, by a reduce-scatter and an all-gather.
TEST_P(TransportConformance, MovesLargeMessages) {
  constexpr int64_t kCount = 600'001;
  const int ranks = UpTo(3);
  const int64_t block = kCount / ranks;
  Programs programs = EmptyPrograms(ranks);
  const plan::View x = AddBuffer(programs, kCount, proto::F64);
  const plan::View y = AddBuffer(programs, kCount, proto::F64);
  const plan::View shard = AddBuffer(programs, block, proto::F64);
  const plan::View whole = Part(y, 0, block * ranks);
  std::vector<Message> blocks;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    blocks.push_back({rank, rank * block, block});
    Append(programs[rank], Exchange(0, x, {{(rank + 1) % ranks, 0, kCount}}, y,
                                    {{(rank + ranks - 1) % ranks, 0, kCount}}));
  }
  AppendToAll(programs, WithReduction(proto::MAX, AllReduce(1, Ascending(ranks), x)));
  plan::Instruction scatter{
      plan::Collective{.kind = proto::REDUCE_SCATTER, .channel = 2, .group = Ascending(ranks)}};
  plan::Instruction gather{
      plan::Collective{.kind = proto::ALL_GATHER, .channel = 3, .group = Ascending(ranks)}};
  AddMove(scatter, {.sends = blocks}, whole, shard);
  AddMove(gather, {.receives = blocks}, shard, whole);
  AppendToAll(programs, scatter);
  AppendToAll(programs, gather);

  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks())
    WriteValues(rank, x, Tagged(rank.program.rank, kCount));
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    Values expected = Tagged((rank.program.rank + ranks - 1) % ranks, kCount);
    for (int64_t i = 0; i < block * ranks; ++i) {
      expected[i] = static_cast<double>(ranks * (50 * (ranks - 1) + i));
    }
    EXPECT_TRUE(ReadValues(rank, x) == Tagged(ranks - 1, kCount));
    EXPECT_TRUE(ReadValues(rank, y) == expected);
  }
}

TEST_P(TransportConformance, RepeatedCallsOfAChannelMeetInOrder) {
  constexpr int kCalls = 8;
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 1, proto::F32, kCalls);
  Append(programs[0], Exchange(0, x, {{1, 0, 1}}, x, {}));
  Append(programs[1], Exchange(0, x, {}, x, {{0, 0, 1}}));
  AppendToAll(programs, AllReduce(1, {0, 1}, x));
  for (plan::RankProgram& program : programs) {
    for (int call = 1; call < kCalls; ++call) program.schedule.push_back({0, call, call});
  }
  const auto executor = Start(GetParam().make(programs));
  for (const Rank& rank : executor->ranks()) {
    for (int slot = 0; slot < kCalls; ++slot) {
      WriteValues(rank, x, Tagged(rank.program.rank, 1, slot), slot);
    }
  }
  ABSL_ASSERT_OK(executor->Step());
  for (const Rank& rank : executor->ranks()) {
    for (int slot = 0; slot < kCalls; ++slot) {
      EXPECT_THAT(ReadValues(rank, x, slot), ElementsAre(2 * slot));
    }
  }
}

// A 2x2 mesh, or as much of it as there are ranks: its rows share one channel, and its columns
// another on a second stream. Two ranks are one row and one column.
TEST_P(TransportConformance, GroupsAndStreamsDoNotMix) {
  const int ranks = UpTo(4);
  const auto group_of = [&](int64_t rank, int stream) {
    const int64_t other = rank ^ (stream == 1 && ranks > 2 ? 2 : 1);
    return other < ranks ? std::vector{std::min(rank, other), std::max(rank, other)}
                         : std::vector{rank};
  };
  Programs programs = EmptyPrograms(ranks);
  const std::vector<plan::View> views = {AddBuffer(programs, 1), AddBuffer(programs, 1)};
  for (int64_t rank = 0; rank < ranks; ++rank) {
    for (int stream : {0, 1}) {
      Append(programs[rank], AllReduce(stream, group_of(rank, stream), views[stream], stream));
    }
  }
  const auto executor = Start(GetParam().make(programs));
  for (int step = 0; step < 20; ++step) {
    for (const Rank& rank : executor->ranks()) {
      for (int stream : {0, 1}) {
        WriteValues(rank, views[stream], Tagged(rank.program.rank, 1, step + 30 * stream));
      }
    }
    ABSL_ASSERT_OK(executor->Step());
    for (const Rank& rank : executor->ranks()) {
      for (int stream : {0, 1}) {
        int64_t sum = 0;
        for (int64_t peer : group_of(rank.program.rank, stream)) {
          sum += 100 * peer + step + 30 * stream;
        }
        EXPECT_THAT(ReadValues(rank, views[stream]), ElementsAre(sum));
      }
    }
  }
}

// Stream 1 takes the maximum of 2x, while stream 0 takes that of x. Then stream 0 adds the two.
TEST_P(TransportConformance, WaitsOrderKernelsAndCollectivesInEveryStep) {
  constexpr int64_t kCount = 1025;
  const int ranks = UpTo(4);
  Programs programs = EmptyPrograms(ranks);
  for (plan::RankProgram& program : programs) program.events = 2;
  const plan::View x = AddBuffer(programs, kCount);
  const plan::View y = AddBuffer(programs, kCount);
  const plan::View z = AddBuffer(programs, kCount);
  for (const plan::Instruction& instruction :
       {Signalling(0, Add(x, x, y)), WaitFor(0, /*stream=*/1),
        Signalling(1, WithReduction(proto::MAX, AllReduce(0, Ascending(ranks), y, /*stream=*/1))),
        WithReduction(proto::MAX, AllReduce(1, Ascending(ranks), x)), WaitFor(1, /*stream=*/0),
        Add(x, y, z)}) {
    AppendToAll(programs, instruction);
  }
  const auto executor = Start(GetParam().make(programs));
  for (int step = 0; step < 10; ++step) {
    for (const Rank& rank : executor->ranks()) {
      WriteValues(rank, x, Tagged(rank.program.rank, kCount, step));
    }
    ABSL_ASSERT_OK(executor->Step());
    const Values expected = Tabulate(
        kCount, [&](int64_t i) { return static_cast<double>(3 * (100 * (ranks - 1) + step + i)); });
    for (const Rank& rank : executor->ranks()) EXPECT_EQ(ReadValues(rank, z), expected);
  }
}

// Each rank waits for what the other would do next. Between processes, the one that gives up first
// may be heard of before the other's time is up.
TEST_P(TransportConformance, AbortEndsCollectivesWhosePeersNeverCome) {
  Programs programs = EmptyPrograms(2);
  const plan::View x = AddBuffer(programs, 1);
  Append(programs[1], Exchange(1, x, {}, x, {{0, 0, 1}}));
  AppendToAll(programs, AllReduce(0, {0, 1}, x));
  Append(programs[0], Exchange(1, x, {{1, 0, 1}}, x, {}));
  const auto executor = Start(GetParam().make(programs), absl::Milliseconds(100));
  if (executor->ranks().empty()) return;
  const absl::Status status = executor->Step();
  if (executor->ranks().size() == 1 && absl::IsUnavailable(status)) return;
  EXPECT_THAT(status, StatusIs(absl::StatusCode::kDeadlineExceeded));
}

}  // namespace

void TransportConformance::SetUp() {
  if (UpTo(2) < 2) GTEST_SKIP() << "collectives need two ranks, and only one can run";
}

}  // namespace apcc::runtime
