#include "runtime/checkpoint/checkpoint.h"

#include <filesystem>
#include <limits>
#include <set>

#include "absl/log/absl_check.h"
#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/layout/host_tensor.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"
#include "runtime/checkpoint/saver.h"
#include "runtime/safetensors.h"
#include "support/status_is.h"

namespace apcc::checkpoint {
namespace {

namespace fs = std::filesystem;
using ::absl_testing::IsOk;
using runtime::Session;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

constexpr auto kInvalid = absl::StatusCode::kInvalidArgument;

// A plan that only loads its tensors. As in older plans, its parameters share one count.
class TestPlan {
 public:
  explicit TestPlan(std::string_view mesh) : mesh_(*Mesh::Create("mesh", *ParseMeshAxes(mesh))) {
    message_.set_format_version(plan::kPlanFormatVersion);
    *message_.add_meshes() = ToProto(mesh_);
    proto::Stage& stage = *message_.add_stages();
    stage.add_meshes(0);
    stage.set_streams(1);
    Add("mesh:step", proto::Tensor::OPTIMIZER_STATE, "[]");
  }

  TestPlan& Frozen(const std::string& name, std::string_view layout) {
    Add(name, proto::Tensor::PARAMETER, layout);
    return *this;
  }
  TestPlan& Trained(const std::string& name, std::string_view layout) {
    proto::Tensor& tensor = Add(name, proto::Tensor::PARAMETER, layout);
    tensor.set_trained(true);
    tensor.add_aliases("tied_" + name);
    Add(name + ":exp_avg", proto::Tensor::OPTIMIZER_STATE, layout);
    return *this;
  }
  plan::Plan Build() const { return plan::Plan::Create(message_).value(); }

 private:
  proto::Tensor& Add(const std::string& name, proto::Tensor::Role role, std::string_view layout) {
    const int index = message_.tensors_size();
    const Sharding sharding = ParseSharding(mesh_, layout).value();
    *message_.add_shardings() = ToProto(sharding, 0);
    proto::Stage& stage = *message_.mutable_stages(0);
    proto::Buffer& buffer = *stage.add_buffers();
    buffer.set_tensor(index);
    buffer.set_type(proto::F32);
    buffer.set_offset(stage.arena_bytes());
    buffer.set_bytes((sharding.LargestShardElements() / 16 + 1) * 64);
    stage.set_arena_bytes(stage.arena_bytes() + buffer.bytes());
    proto::Instruction& load = *stage.add_startup();
    load.mutable_load()->set_tensor(index);
    load.add_outputs()->set_buffer(index);
    proto::Tensor& tensor = *message_.add_tensors();
    tensor.set_name(name);
    tensor.set_role(role);
    tensor.set_type(proto::F32);
    tensor.set_sharding(index);
    tensor.mutable_source()->set_fill(0);
    return tensor;
  }

  Mesh mesh_;
  proto::Plan message_;
};

// first, first + 1...
runtime::Tensor Ramp(const Shape& shape, double first) {
  HostTensor values = HostTensor::Zeros(proto::F32, shape);
  for (int i = 0; i < values.size(); ++i) values.floats[i] = first + i;
  return {proto::F32, shape, values.ToBytes()};
}

// Tensor i is a ramp from 7 + 1000 i, so the optimizer has taken 7 steps.
Session Filled(const plan::Plan& plan) {
  Session session = Session::Create(plan, {.threads = 1}).value();
  for (int i = 0; i < plan.message().tensors_size(); ++i) {
    const runtime::Tensor values = Ramp(plan.shardings()[i].shape(), 7 + 1000 * i);
    ABSL_CHECK_OK(session.WriteTensorAt(i, values.view()));
  }
  return session;
}

std::set<std::string> NamesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

class CheckpointTest : public testing::Test {
 protected:
  CheckpointTest() { fs::remove_all(folder_); }

  Checkpoint Save(const plan::Plan& plan) const {
    ABSL_CHECK_OK(Saver::Create(plan, folder_, nullptr)->Save(Filled(plan), {7, 9, 11}));
    return Checkpoint::Open(folder_).value();
  }
  absl::StatusOr<Session> Resume(const plan::Plan& plan) const {
    const absl::StatusOr<Resumption> resumption = Resumption::Create(plan, folder_);
    if (!resumption.ok()) return resumption.status();
    return Session::Create(plan, {.threads = 1, .resumption = &*resumption, .poison_memory = true});
  }
  static void FlipByte(const std::string& path, int64_t offset) {
    std::string bytes = ReadFile(path).value();
    bytes[offset] ^= 1;
    ABSL_CHECK_OK(WriteFileAtomically(path, bytes));
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / "checkpoint_test";
  const plan::Plan small_ =
      TestPlan("dp=2,tp=2").Trained("w", "[8{tp+dp}, 2]").Frozen("f", "[4, 4]").Build();
};

TEST_F(CheckpointTest, EveryLayoutIsStoredOnceAndLoadsIntoEveryOther) {
  std::vector<plan::Plan> plans;
  for (const auto& [mesh, layout] : {std::pair("dp=1", "[4, 12]"),
                                     {"dp=3", "[4{dp}, 12]"},
                                     {"dp=5", "[4, 12{dp}]"},
                                     {"dp=2,tp=2", "[4{tp+dp}, 12]"},
                                     {"dp=2,tp=3", "[2*2{dp}, 3*4{tp}]"},
                                     {"dp=2,tp=2", "[4, 2*3{tp}*2]"}}) {
    plans.push_back(TestPlan(mesh).Trained("w", layout).Frozen("f", "[4, 4]").Build());
  }
  for (const plan::Plan& from : plans) {
    const Checkpoint saved = Save(from);
    int64_t bytes = 0;
    for (const auto& file : saved.index().files()) bytes += file.bytes() - file.header_bytes();
    EXPECT_EQ(bytes, (48 + 48 + 16) * 4);
    for (const plan::Plan& to : plans) {
      const absl::StatusOr<Session> session = Resume(to);
      ASSERT_THAT(session, IsOk());
      EXPECT_THAT(session->CheckReplicas(), IsOk());
      for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(session->ReadTensorAt(i)->bytes,
                  Ramp(to.shardings()[i].shape(), 7 + 1000 * i).bytes);
      }
    }
  }
}

TEST_F(CheckpointTest, ReplicasShareTheWriting) {
  const Checkpoint saved = Save(TestPlan("dp=4").Trained("a", "[5]").Trained("b", "[5]").Build());
  ASSERT_EQ(saved.index().files_size(), 4);
  for (const auto& file : saved.index().files()) EXPECT_EQ(file.bytes() - file.header_bytes(), 20);
}

TEST_F(CheckpointTest, ReadsOnlyTheBlocksOfARegion) {
  // A row is a block.
  const Checkpoint intact = Save(TestPlan("dp=1").Frozen("f", "[3, 262144]").Build());
  const std::string shard = intact.Paths().back();
  FlipByte(shard, intact.index().files(0).header_bytes() + 2 * kBlockBytes - 1);
  const Checkpoint saved = Checkpoint::Open(folder_).value();
  const auto read_row = [&](int64_t row) {
    return saved.Read(saved.index().tensors(0), {{{row, 1}}, {{0, 2}}});
  };
  EXPECT_EQ(read_row(0).value(), Ramp({2}, 1007).bytes);
  EXPECT_THAT(read_row(1), StatusIs(kInvalid, AllOf(HasSubstr(shard), HasSubstr("'f'"))));
  EXPECT_EQ(read_row(2).value(), Ramp({2}, 1007 + 2 * 262144).bytes);
}

TEST_F(CheckpointTest, NamesAShardThatIsDamagedCutOrMissing) {
  const std::string shard = Save(small_).Paths()[2];
  const int64_t size = fs::file_size(shard);
  for (int64_t offset : {int64_t{0}, int64_t{20}, size - 1}) {
    FlipByte(shard, offset);
    EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr(shard + "' is damaged")));
    FlipByte(shard, offset);
  }
  EXPECT_THAT(Resume(small_), IsOk());
  fs::resize_file(shard, size - 1);
  EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr(shard + "' is damaged")));
  fs::remove(shard);
  EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr(shard + "' is missing")));
}

TEST_F(CheckpointTest, AnIndexThatIsDamagedOrNewerIsNeitherLoadedNorReplaced) {
  const std::string path = Save(small_).Paths().front();
  const std::string text = ReadFile(path).value();
  for (const auto& [from, to, complaint] :
       {std::tuple("\"step\": 7", "\"step\": 6", "checksum"),
        {"\"format_version\": 1", "\"format_version\": 2", "format version 2"}}) {
    ASSERT_THAT(WriteFileAtomically(path, absl::StrReplaceAll(text, {{from, to}})), IsOk());
    EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr(complaint)));
    EXPECT_THAT(Saver::Create(small_, folder_, nullptr), StatusIs(kInvalid, HasSubstr(complaint)));
    EXPECT_EQ(NamesIn(folder_).size(), 2);
  }
}

TEST_F(CheckpointTest, RefusesAPieceOutsideItsFile) {
  proto::Checkpoint index = Save(small_).index();
  index.mutable_tensors(0)->mutable_pieces(0)->set_offset(1 << 20);
  ASSERT_THAT(WriteIndex(folder_, index), IsOk());
  EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr("the pieces of 'w'")));
}

TEST_F(CheckpointTest, RefusesAnIndexThatLeavesItsFolderOrOverflows) {
  const proto::Checkpoint sound = Save(small_).index();
  const auto expect = [&](auto change, const char* complaint) {
    proto::Checkpoint index = sound;
    change(index);
    ASSERT_THAT(WriteIndex(folder_, index), IsOk());
    EXPECT_THAT(Resume(small_), StatusIs(kInvalid, HasSubstr(complaint)));
  };
  expect([](auto& index) { index.set_folder(".."); }, "outside");
  expect([&](auto& index) { index.set_folder(folder_.string()); }, "outside");
  expect([](auto& index) { index.mutable_files(0)->set_name("../../a"); }, "outside");
  expect([](auto& index) { index.set_next_batch(int64_t{1} << 62); }, "out of range");
  expect([&](auto& index) { *index.add_tensors() = sound.tensors(0); }, "the pieces of 'w'");
}

TEST_F(CheckpointTest, KeepsTheIdentityOfItsData) {
  for (const char* data : {"8 rows of 'x'", ""}) {
    ASSERT_THAT(Saver::Create(small_, folder_, nullptr)->Save(Filled(small_), {.data = data}),
                IsOk());
    EXPECT_EQ(Resumption::Create(small_, folder_)->position().data, data);
    EXPECT_EQ(NamesIn(folder_).size(), 2);
  }
}

TEST_F(CheckpointTest, RefusesAnotherModel) {
  Save(small_);
  EXPECT_THAT(Resume(TestPlan("dp=1").Trained("w", "[8, 3]").Build()),
              StatusIs(kInvalid, HasSubstr("'w' is f32[8,2] there, but f32[8,3]")));
  EXPECT_THAT(Resume(TestPlan("dp=1").Trained("v", "[8, 2]").Build()),
              StatusIs(kInvalid, HasSubstr("lacks 'v'")));
}

TEST_F(CheckpointTest, ASharedCountMustSuitAllItsParameters) {
  const Checkpoint saved = Save(small_);
  EXPECT_EQ(saved.index().tensors(0).optimizer_steps(), 7);
  EXPECT_EQ(saved.index().tensors(2).optimizer_steps(), 0);
  const auto swapped =
      Resume(TestPlan("dp=3").Frozen("w", "[8, 2]").Trained("f", "[4, 4]").Build());
  ASSERT_THAT(swapped, IsOk());
  EXPECT_EQ(swapped->ReadTensor("mesh:step")->bytes, Ramp({}, 0).bytes);
  EXPECT_EQ(swapped->ReadTensor("f:exp_avg")->bytes, std::string(64, '\0'));
  EXPECT_THAT(
      Resume(TestPlan("dp=3").Trained("w", "[8, 2]").Trained("f", "[4, 4]").Build()),
      StatusIs(absl::StatusCode::kUnimplemented, HasSubstr("0 steps for 'f' but 7 for 'w'")));
}

TEST_F(CheckpointTest, RemovesOnlyWhatSavesHaveLeft) {
  Save(small_);
  const std::vector<std::string> foreign = {
      "notes.txt", "rank-0.safetensors", "step-3/rank-0.safetensors", "step-2-0000000b/notes.txt"};
  std::vector<std::string> all = {"step-1-0000000a/rank-9.safetensors",
                                  "step-1-0000000a/.apcc-1-0.tmp"};
  all.insert(all.end(), foreign.begin(), foreign.end());
  for (const std::string& name : all) {
    fs::create_directories((folder_ / name).parent_path());
    ASSERT_THAT(WriteFileAtomically(folder_ / name, "text"), IsOk());
  }
  fs::create_directory_symlink("step-3", folder_ / "step-4-0000000c");
  const std::string current(Save(small_).index().folder());
  EXPECT_THAT(NamesIn(folder_),
              UnorderedElementsAre(kIndexName, current, "notes.txt", "rank-0.safetensors", "step-3",
                                   "step-2-0000000b", "step-4-0000000c"));
  for (const std::string& name : foreign) EXPECT_TRUE(fs::exists(folder_ / name)) << name;
}

TEST_F(CheckpointTest, OneRunAtATimeSavesToAFolder) {
  const absl::StatusOr<Saver> first = Saver::Create(small_, folder_, nullptr);
  ASSERT_THAT(first, IsOk());
  EXPECT_THAT(NamesIn(folder_), IsEmpty());
  EXPECT_THAT(Saver::Create(small_, folder_, nullptr),
              StatusIs(kInvalid, HasSubstr("another run")));
}

TEST_F(CheckpointTest, WeightsThatAreNotFiniteKeepTheLastCheckpoint) {
  Save(small_);
  const std::set<std::string> before = NamesIn(folder_);
  Session session = Filled(small_);
  const runtime::Tensor overflowed = Ramp({8, 2}, std::numeric_limits<double>::infinity());
  ASSERT_THAT(session.WriteTensorAt(1, overflowed.view()), IsOk());
  EXPECT_THAT(Saver::Create(small_, folder_, nullptr)->Save(session, {.step = 8}),
              StatusIs(absl::StatusCode::kAborted, HasSubstr("'w' is not finite")));
  EXPECT_EQ(NamesIn(folder_), before);
  const Position kept = Resumption::Create(small_, folder_)->position();
  EXPECT_EQ(std::tuple(kept.step, kept.batch, kept.seed), std::tuple(7, 9, 11));
}

TEST_F(CheckpointTest, MergesTheWeightsOrOnlyTheTrainedOnes) {
  const Checkpoint saved = Save(small_);
  const std::string path = folder_ / "merged.safetensors";
  ASSERT_THAT(Merge(saved, path, /*only_trained=*/false), IsOk());
  const runtime::SafetensorsFile merged = runtime::SafetensorsFile::Open(path).value();
  EXPECT_THAT(merged.Names(), ElementsAre("f", "tied_w", "w"));
  EXPECT_EQ(merged.Get("tied_w")->bytes, Ramp({8, 2}, 1007).bytes);
  ASSERT_THAT(Merge(saved, path, /*only_trained=*/true), IsOk());
  EXPECT_THAT(runtime::SafetensorsFile::Open(path)->Names(), ElementsAre("tied_w", "w"));
}

}  // namespace
}  // namespace apcc::checkpoint
