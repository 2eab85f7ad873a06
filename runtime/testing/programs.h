// Rank programs built by hand, for tests. Buffers and views have one dimension.
#ifndef APCC_RUNTIME_TESTING_PROGRAMS_H_
#define APCC_RUNTIME_TESTING_PROGRAMS_H_

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "ir/plan/rank_program.h"
#include "runtime/executor.h"

namespace apcc::runtime {

using Programs = std::vector<plan::RankProgram>;
using Values = std::vector<double>;

// Each has two streams, and one empty section that a step calls once.
Programs EmptyPrograms(int ranks);
// Adds a buffer to every program, and returns the view of all of it.
plan::View AddBuffer(Programs& programs, int64_t count, ElementType type = proto::F32,
                     int slots = 1);
plan::View Part(plan::View view, int64_t offset, int64_t count);
// Adds to the first section.
void Append(plan::RankProgram& program, plan::Instruction instruction);
void AppendToAll(Programs& programs, const plan::Instruction& instruction);

// Of f32.
plan::Instruction Add(const plan::View& a, const plan::View& b, const plan::View& sum,
                      int stream = 0);
plan::Instruction Signalling(int event, plan::Instruction instruction);
plan::Instruction WaitFor(int event, int stream);
// Sums in place.
plan::Instruction AllReduce(int channel, std::vector<int64_t> group, const plan::View& view,
                            int stream = 0);
plan::Instruction Exchange(int channel, const plan::View& from, std::vector<Message> sends,
                           const plan::View& to, std::vector<Message> receives);

// A LoadPreparer that always fails.
absl::StatusOr<std::unique_ptr<Task>> NoLoads(const Rank& rank, const plan::Load& load);
// The programs may have no Load.
std::unique_ptr<Executor> Start(absl::StatusOr<std::vector<Rank>> ranks,
                                absl::Duration timeout = absl::Seconds(30));

void WriteValues(const Rank& rank, const plan::View& view, const Values& values, int slot = 0);
Values ReadValues(const Rank& rank, const plan::View& view, int slot = 0);

}  // namespace apcc::runtime

#endif  // APCC_RUNTIME_TESTING_PROGRAMS_H_
