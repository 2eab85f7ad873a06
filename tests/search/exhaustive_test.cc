// On a graph small enough to compile every job, the search comes within 1% of the best of them.
// APCC_SEEDS=FIRST:END runs other seeds than the usual few.
#include <algorithm>
#include <cmath>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/search/search.h"
#include "gtest/gtest.h"
#include "tests/integration/harness.h"

namespace apcc {
namespace {

struct Case {
  proto::Program program;
  // The input and the matrices. Each has two dimensions.
  std::vector<std::string> sources;
  int devices = 2;
  // As a text proto.
  std::string problem;
};

Case RandomCase(std::mt19937& random) {
  auto one_of = [&]<typename T>(std::initializer_list<T> choices) {
    return choices.begin()[random() % choices.size()];
  };
  auto size = [&] { return one_of({24, 100, 768, 3072, 12288}); };
  Case test{.sources = {"x"}, .devices = one_of({2, 2, 2, 3, 3, 4})};
  const int matrices = test.devices == 4 ? 1 : one_of({1, 2, 2, 2, 3});
  const int batch = one_of({12, 96, 1200, 24576});
  ProgramBuilder b;
  int width = size();
  const bool looks_up = random() % 5 == 0;
  std::string x = b.Input("x", looks_up ? proto::I64 : proto::F32, {batch, looks_up ? 6 : width});
  for (int i = 0; i < matrices; ++i) {
    const int next = size();
    const std::string& name = test.sources.emplace_back(absl::StrCat("w", i));
    const bool is_table = looks_up && i == 0;
    const std::string w = b.Parameter(name, {is_table ? 30 * width : width, next}, NormalSource(1));
    const std::string y = is_table ? b.Op("Gather", {w, x}) : b.Op("MatMul", {x, w});
    const std::string z = b.Op(one_of({"Relu", "Tanh", "Softmax"}), {y});
    x = next == width && !is_table ? b.Op("Add", {x, z}) : z;
    width = next;
  }
  b.Output(MeanSquare(b, x), "loss");
  test.program = b.program();

  const int nodes = one_of({1, test.devices, test.devices == 4 ? 2 : 1});
  test.problem =
      absl::StrCat("no_evaluation: true cluster: '", one_of({"cpu", "a100", "h100"}), ":", nodes,
                   "x", test.devices / nodes, "' network_gbps: ", one_of({10, 400}),
                   " optimizer { kind: ", one_of({"SGD", "ADAM"}),
                   " } no_overlap: ", one_of({"false", "false", "true"}));
  return test;
}

// Every way to put each axis on one of two dimensions, or on none.
std::vector<std::string> AllSpecs(const std::vector<std::string>& axes) {
  std::vector<std::string> specs;
  for (int code = 0; code < std::lround(std::pow(3, axes.size())); ++code) {
    std::vector<std::vector<std::string>> dims(3);
    for (int a = 0, rest = code; a < std::ssize(axes); ++a, rest /= 3)
      dims[rest % 3].push_back(axes[a]);
    auto entry = [&](int d) { return dims[d].empty() ? "_" : absl::StrJoin(dims[d], "+"); };
    specs.push_back(absl::StrCat(entry(1), ",", entry(2)));
  }
  return specs;
}

// Every layout of the sources, at each ZeRO stage that splits something, in one or two pieces.
void AddLayouts(const Case& test, const std::string& mesh, const std::vector<std::string>& axes,
                std::vector<proto::Job>& jobs) {
  const std::vector<std::string> specs = AllSpecs(axes);
  for (int64_t code = 0; code < std::lround(std::pow(specs.size(), test.sources.size())); ++code) {
    std::vector<std::string> shards;
    size_t rest = code;
    for (const std::string& source : test.sources) {
      shards.push_back(absl::StrCat(source, "=", specs[rest % specs.size()]));
      rest /= specs.size();
    }
    for (int zero = 0; zero <= (shards[0] == "x=_,_" ? 0 : 3); ++zero) {
      for (const int microbatches : {1, 2}) {
        jobs.push_back(MakeJob(mesh, shards,
                               absl::StrCat(test.problem, " zero { stage: ", zero,
                                            " } microbatches { count: ", microbatches, " }")));
      }
    }
  }
}

std::vector<proto::Job> AllJobs(const Case& test) {
  std::vector<proto::Job> jobs;
  AddLayouts(test, absl::StrCat("a=", test.devices), {"a"}, jobs);
  if (test.devices == 4) AddLayouts(test, "a=2,b=2", {"a", "b"}, jobs);
  if (std::ssize(test.sources) <= test.devices) return jobs;
  for (const char* schedule : {"GPIPE", "ONE_F_ONE_B", "ZERO_BUBBLE"}) {
    for (const int microbatches : {1, 2, 4, 12}) {
      jobs.push_back(
          MakeJob(absl::StrCat("pp=", test.devices), {},
                  absl::StrCat(test.problem, " pipeline { axis: 'pp' schedule: ", schedule,
                               " } microbatches { count: ", microbatches, " }")));
    }
  }
  return jobs;
}

class ExhaustiveTest : public ::testing::TestWithParam<uint32_t> {};

TEST_P(ExhaustiveTest, TheSearchIsWithinOnePercent) {
  std::mt19937 random(GetParam());
  const Case test = RandomCase(random);
  const std::vector<proto::Job> jobs = AllJobs(test);
  std::vector<Estimate> estimates;
  estimates.reserve(jobs.size());
  for (const proto::Job& job : jobs)
    estimates.push_back(MustEstimate(MustCompile(test.program, job)));

  // In a third of the cases, only the leaner half of the jobs fits.
  std::vector<Estimate> by_memory = estimates;
  std::ranges::sort(by_memory, {}, &Estimate::peak_memory_bytes);
  const int64_t limit = random() % 3 == 0 ? by_memory[jobs.size() / 2].peak_memory_bytes
                                          : 4 * by_memory.back().peak_memory_bytes;
  const auto best = std::ranges::min_element(estimates, {}, [&](const Estimate& each) {
    return each.peak_memory_bytes <= limit ? each.step_seconds : HUGE_VAL;
  });

  proto::Job open = MakeJob("a=1", {}, test.problem);
  open.clear_meshes();
  open.set_memory_bytes(limit);
  const absl::StatusOr<SearchResult> found = Search(test.program, open);
  ASSERT_TRUE(found.ok()) << found.status();
  EXPECT_LE(found->estimate.peak_memory_bytes, limit);
  EXPECT_LE(found->estimate.step_seconds, 1.01 * best->step_seconds)
      << "best of " << jobs.size() << ": " << jobs[best - estimates.begin()].ShortDebugString()
      << "\nfound: " << found->plan.message().job().ShortDebugString();
  EXPECT_LE(found->lower_bound_seconds, best->step_seconds);
}

INSTANTIATE_TEST_SUITE_P(Seed, ExhaustiveTest, ::testing::ValuesIn(TestSeeds(12)));

}  // namespace
}  // namespace apcc
