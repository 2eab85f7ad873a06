// Two threads stand for two processes of a framework, with its streams, memory and communicator.
#include <thread>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/nccl/library.h"
#include "runtime/cuda/resources.h"
#include "tests/api/support.h"

namespace apcc::api {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

#define CU(...) ABSL_CHECK_OK(APCC_CU_STATUS(__VA_ARGS__))

class Framework {
 public:
  Framework(int rank, const ncclUniqueId& id)
      : rank_(rank), device_(Must(cuda::Device::Open(rank))), stream_(Must(cuda::CreateStream())) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    ABSL_CHECK_OK(APCC_NCCL_STATUS(ncclCommInitRankConfig, &communicator_, 2, id, rank, &config));
    while (!Must(cuda::nccl::IsReady(communicator_))) std::this_thread::yield();
  }
  Framework(const Framework&) = delete;
  Framework& operator=(const Framework&) = delete;
  ~Framework() {
    ABSL_CHECK_OK(device_->MakeCurrent());
    cuda::nccl::library().ncclCommAbort(communicator_);
  }

  SessionOptions options() const {
    return {.cuda = CudaOptions{stream_.get(), communicator_, rank_}};
  }

  // The copy may still be on its way.
  DLTensor Upload(const Tensor& tensor) {
    ABSL_CHECK_OK(device_->MakeCurrent());
    DLTensor there = tensor;
    there.device = {kDLCUDA, rank_};
    there.data =
        memory_.emplace_back(Must(cuda::AllocateDeviceMemory(std::ssize(tensor.bytes)))).get();
    CU(cuMemcpyHtoDAsync, cuda::DevicePointer(there.data), tensor.bytes.data(), tensor.bytes.size(),
       stream_.get());
    return there;
  }

  void Download(const DLTensor& there, Tensor& tensor) const {
    CU(cuMemcpyDtoHAsync, tensor.bytes.data(), cuda::DevicePointer(there.data), tensor.bytes.size(),
       stream_.get());
    CU(cuStreamSynchronize, stream_.get());
  }

 private:
  int rank_;
  std::shared_ptr<cuda::Device> device_;
  cuda::Stream stream_;
  ncclComm_t communicator_ = nullptr;
  std::vector<cuda::DeviceMemory> memory_;
};

void OnTwoRanks(const std::function<void(int rank, Framework&)>& work) {
  ABSL_CHECK_OK(cuda::nccl::LoadLibrary());
  ncclUniqueId id = {};
  ABSL_CHECK_OK(APCC_NCCL_STATUS(ncclGetUniqueId, &id));
  auto run = [&](int rank) {
    Framework framework(rank, id);
    work(rank, framework);
  };
  const std::jthread other(run, 1);
  run(0);
}

Job JobOn(const std::string& mesh) {
  return JobOf({{"--dim", "batch=8"},
                {"--mesh", mesh},
                {"--shard", "x=dp,_"},
                {"--zero", "3"},
                {"--optimizer", "momentum"},
                {"--lr", "0.5"}});
}

TEST(CallersGpuTest, EachRankTrainsOnItsOwnStreamAndCommunicator) {
  const Plan plan = Must(Compile(Mlp(), JobOn("dp=2")));
  const std::vector<double> expected = OracleLosses(Mlp(), JobOn("dp=2"), 8, 4);
  OnTwoRanks([&](int, Framework& framework) {
    Session session = Must(Session::Create(plan, framework.options()));
    Tensor weight = Wave({6, 10}, 7);
    const DLTensor there = framework.Upload(weight);
    ASSERT_EQ(session.ReadInto("up.weight", there), absl::OkStatus());
    framework.Download(there, weight);
    EXPECT_EQ(weight.bytes, Wave({6, 10}, 1).bytes);

    std::vector<double> losses;
    for (int step = 0; step < 4; ++step) {
      const Batch batch(8, step);
      losses.push_back(
          Must(session.Step({{"x", framework.Upload(batch.x)}, {"y", batch.y}})).loss.value());
    }
    EXPECT_THAT(losses, Pointwise(DoubleNear(1e-5), expected));
  });
}

TEST(CallersGpuTest, AFailedEvaluationLeavesTheState) {
  ExpectToOutlastAFailedEvaluation({.cuda = CudaOptions()});
}

TEST(CallersGpuTest, RanksThatDisagreeAreRefused) {
  const Plan two = Must(Compile(Mlp(), JobOn("dp=2")));
  const Plan three = Must(Compile(Mlp(), JobOn("dp=3")));
  OnTwoRanks([&](int rank, Framework& framework) {
    SessionOptions options = framework.options();
    EXPECT_THAT(Session::Create(three, options).status().message(),
                HasSubstr("communicator has 2"));
    options.start.seed = rank;
    EXPECT_THAT(Session::Create(two, options).status().message(), HasSubstr("disagree"));
  });
}

}  // namespace
}  // namespace apcc::api
