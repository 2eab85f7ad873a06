#include "runtime/testing/programs.h"

#include <string>
#include <utility>

#include "absl/log/absl_check.h"
#include "support/rounding.h"

namespace apcc::runtime {
namespace {

constexpr int64_t kAlignment = 64;

std::byte* Address(const Rank& rank, const plan::View& view, int slot) {
  const plan::Buffer& buffer = rank.program.buffers[view.buffer];
  return rank.backend->arena() + buffer.offset + slot * buffer.bytes +
         view.offset * ByteWidth(view.type);
}

}  // namespace

Programs EmptyPrograms(int ranks) {
  Programs programs;
  programs.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    programs.push_back({.rank = rank,
                        .streams = 2,
                        .sections = {plan::Section{"forward"}},
                        .schedule = {plan::Call{}}});
  }
  return programs;
}

plan::View AddBuffer(Programs& programs, int64_t count, ElementType type, int slots) {
  const int64_t bytes = RoundUp(count * ByteWidth(type), kAlignment);
  for (plan::RankProgram& program : programs) {
    program.buffers.push_back({"", type, program.arena_bytes, bytes, slots});
    program.arena_bytes += bytes * slots;
  }
  return {static_cast<int>(programs.front().buffers.size()) - 1, type, 0, {count}, {1}};
}

plan::View Part(plan::View view, int64_t offset, int64_t count) {
  view.offset += offset;
  view.shape = {count};
  return view;
}

void Append(plan::RankProgram& program, plan::Instruction instruction) {
  program.sections.front().instructions.push_back(std::move(instruction));
}

void AppendToAll(Programs& programs, const plan::Instruction& instruction) {
  for (plan::RankProgram& program : programs) Append(program, instruction);
}

plan::Instruction Add(const plan::View& a, const plan::View& b, const plan::View& sum, int stream) {
  using Kind = plan::Expression::Node::Kind;
  const auto expression = std::make_shared<plan::Expression>();
  expression->nodes = {{.input = 0},
                       {.input = 1},
                       {.kind = Kind::kFunction, .arguments = {0, 1}, .function = proto::ADD}};
  expression->stores = {{.node = 2}};
  return {plan::Fused{expression}, stream, {a, b}, {sum}};
}

plan::Instruction Signalling(int event, plan::Instruction instruction) {
  instruction.signal = event;
  return instruction;
}

plan::Instruction WaitFor(int event, int stream) { return {plan::Wait{event}, stream}; }

plan::Instruction AllReduce(int channel, std::vector<int64_t> group, const plan::View& view,
                            int stream) {
  return {plan::Collective{
              .channel = channel, .group = std::move(group), .moves = {plan::Collective::Move{}}},
          stream,
          {view},
          {view}};
}

plan::Instruction Exchange(int channel, const plan::View& from, std::vector<Message> sends,
                           const plan::View& to, std::vector<Message> receives) {
  plan::Instruction instruction;
  if (!sends.empty()) instruction.inputs = {from};
  if (!receives.empty()) instruction.outputs = {to};
  instruction.operation =
      plan::Collective{.kind = proto::SEND_RECV,
                       .channel = channel,
                       .moves = {{.sends = std::move(sends), .receives = std::move(receives)}}};
  return instruction;
}

absl::StatusOr<std::unique_ptr<Task>> NoLoads(const Rank& /*rank*/, const plan::Load& /*load*/) {
  return absl::InternalError("nothing to load from");
}

std::unique_ptr<Executor> Start(absl::StatusOr<std::vector<Rank>> ranks, absl::Duration timeout) {
  ABSL_CHECK_OK(ranks);
  auto executor = Executor::Create(*std::move(ranks), NoLoads, timeout);
  ABSL_CHECK_OK(executor);
  return *std::move(executor);
}

void WriteValues(const Rank& rank, const plan::View& view, const Values& values, int slot) {
  ABSL_CHECK_EQ(std::ssize(values), ElementCount(view.shape));
  const int64_t width = ByteWidth(view.type);
  std::string bytes(values.size() * width, '\0');
  for (size_t i = 0; i < values.size(); ++i) StoreDouble(view.type, values[i], &bytes[i * width]);
  ABSL_CHECK_OK(rank.backend->Write(Address(rank, view, slot), bytes, nullptr));
}

Values ReadValues(const Rank& rank, const plan::View& view, int slot) {
  const int64_t width = ByteWidth(view.type);
  Values values(ElementCount(view.shape));
  std::string bytes(values.size() * width, '\0');
  ABSL_CHECK_OK(rank.backend->Read(Address(rank, view, slot), absl::MakeSpan(bytes)));
  for (size_t i = 0; i < values.size(); ++i) values[i] = LoadDouble(view.type, &bytes[i * width]);
  return values;
}

}  // namespace apcc::runtime
