// What the back end says when NVIDIA's libraries are missing or old, and how it caches kernels.
#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "gtest/gtest.h"
#include "runtime/cuda/cudnn/library.h"
#include "runtime/cuda/device.h"
#include "runtime/cuda/libraries.h"
#include "support/status_is.h"
#include "tests/cuda/steering.h"

namespace apcc::cuda {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr char kSource[] = R"(extern "C" __global__ void nothing() {})";

// Returns the warnings.
absl::StatusOr<std::vector<std::string>> LoadKernel(const std::string& text = kSource,
                                                    int ordinal = 0) {
  ABSL_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, Device::Open(ordinal));
  device->jit().Add({.name = "nothing", .text = text});
  ABSL_RETURN_IF_ERROR(device->jit().Load());
  return device->warnings();
}

class LoadingTest : public testing::Test {
 protected:
  LoadingTest() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    fs::remove_all(folder_);
    fs::create_directories(folder_);
    Set("APCC_CACHE", folder_);
  }

  ~LoadingTest() override { fs::remove_all(folder_); }

  // Until the test ends.
  void Set(const char* variable, const std::string& value) {
    variables_.erase(variable);
    variables_.try_emplace(variable, variable, value);
  }

  // A process loads each library once, so this starts another.
  static void ExpectAtStart(const std::string& outcome) {
    EXPECT_EXIT(
        {
          std::cerr << LoadKernel().status();
          std::_Exit(0);
        },
        testing::ExitedWithCode(0), outcome);
  }

  void BreakLibrary(const std::string& name) {
    std::ofstream(folder_ / name) << "not a library";
    Set("LD_LIBRARY_PATH", absl::StrCat(folder_.string(), ":", std::getenv("LD_LIBRARY_PATH")));
  }

  // Whether loading the kernel calls NVRTC.
  bool Compiles(const std::string& text = kSource) {
    const fs::path record = folder_ / "record";
    Set("APCC_DOUBLES_RECORD", record);
    EXPECT_THAT(LoadKernel(text), absl_testing::IsOkAndHolds(IsEmpty()));
    return fs::remove_all(record) > 0;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / "loading_test";
  std::map<std::string, ScopedVariable> variables_;
};

TEST_F(LoadingTest, NamesAMissingDriver) {
  if (fs::exists("/dev/nvidiactl")) GTEST_SKIP() << "this machine has a driver";
  Set("LD_LIBRARY_PATH", folder_);
  ExpectAtStart("UNIMPLEMENTED: .*needs NVIDIA's driver and a GPU, but .*--backend cpu");
}

TEST_F(LoadingTest, NamesABrokenDriver) {
  BreakLibrary("libcuda.so.1");
  ExpectAtStart("UNIMPLEMENTED: .*NVIDIA's driver.*libcuda.so.1 does not load");
}

TEST_F(LoadingTest, NamesAnOldDriver) {
  Set("APCC_DOUBLES_DRIVER_VERSION", "12020");
  ExpectAtStart("UNIMPLEMENTED: .*driver for CUDA 12.3 or later, but .*libcuda.so.1 is for 12.2");
}

TEST_F(LoadingTest, NamesADriverWithoutGpus) {
  Set("CUDA_VISIBLE_DEVICES", "");
  ExpectAtStart("UNIMPLEMENTED: .*cuInit failed with CUDA_ERROR_NO_DEVICE");
}

TEST_F(LoadingTest, NamesAnOldGpu) {
  Set("APCC_DOUBLES_COMPUTE_CAPABILITY", "70");
  ExpectAtStart("UNIMPLEMENTED: .*compute capability 7.5 or later, but .* has 7.0");
}

TEST_F(LoadingTest, GivesPtxToAGpuThatIsNewerThanNvrtc) {
  Set("APCC_DOUBLES_COMPUTE_CAPABILITY", "150");
  ExpectAtStart("^OK$");
}

TEST_F(LoadingTest, NamesABrokenNvrtc) {
  BreakLibrary(absl::StrCat("libnvrtc.so.", CUDA_VERSION / 1000));
  ExpectAtStart("UNIMPLEMENTED: .*needs NVRTC, but libnvrtc.so.* does not load");
}

// cuDNN compiles its kernels while instructions are prepared, before the JIT has opened NVRTC.
TEST_F(LoadingTest, OpensNvrtcsBuiltinsForCudnn) {
  const std::string builtins =
      absl::StrCat("libnvrtc-builtins.so.", CUDA_VERSION / 1000, ".", CUDA_VERSION % 1000 / 10);
  const absl::StatusOr<SharedLibrary> stand_in = OpenLibrary("NCCL", {"libnccl.so.2"});
  ABSL_ASSERT_OK(stand_in);
  fs::copy_file(stand_in->path(), folder_ / builtins);
  Set("LD_LIBRARY_PATH", absl::StrCat(folder_.string(), ":", std::getenv("LD_LIBRARY_PATH")));
  EXPECT_EXIT(
      {
        const std::shared_ptr<Device> device = Device::Open(0).value();
        std::cerr << device->Shared<cudnn::Handle>().status();
        std::_Exit(dlopen(builtins.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr ? 0 : 1);
      },
      testing::ExitedWithCode(0), "^OK$");
}

TEST_F(LoadingTest, SaysWhereItLookedForALibrary) {
  fs::create_directories(folder_ / "lib64");
  Set("CUDA_HOME", folder_);
  EXPECT_THAT(OpenLibrary("NVRTC", {"libapcc_absent.so.1"}),
              StatusIs(absl::StatusCode::kUnimplemented,
                       AllOf(HasSubstr("needs NVRTC, but there is no libapcc_absent.so.1"),
                             HasSubstr((folder_ / "lib64").string()))));
}

TEST_F(LoadingTest, NamesAGpuThatIsNotThere) {
  EXPECT_THAT(LoadKernel(kSource, 99),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("there is no GPU 99")));
}

TEST_F(LoadingTest, ShowsTheCompilersLog) {
  EXPECT_THAT(LoadKernel(absl::StrCat("#include \"absent.cuh\"\n", kSource)),
              StatusIs(absl::StatusCode::kInternal,
                       AllOf(HasSubstr("nothing does not compile"), HasSubstr("absent.cuh"))));
}

TEST_F(LoadingTest, CompilesEachSourceOnce) {
  EXPECT_TRUE(Compiles());
  EXPECT_FALSE(Compiles());
  EXPECT_TRUE(Compiles(absl::StrCat(kSource, ";")));
}

TEST_F(LoadingTest, ReplacesADamagedFileOfTheCache) {
  ASSERT_TRUE(Compiles());
  const fs::path file = *fs::directory_iterator(folder_ / "kernels");
  const int64_t bytes = fs::file_size(file);
  for (const int64_t at : {int64_t{0}, bytes / 2, bytes - 2}) {
    std::fstream(file).seekp(at).put('\x01');
    EXPECT_TRUE(Compiles()) << "changed at " << at;
    fs::resize_file(file, at);
    EXPECT_TRUE(Compiles()) << "cut at " << at;
    EXPECT_FALSE(Compiles());
  }
}

TEST_F(LoadingTest, WarnsOfACacheThatCannotBeWritten) {
  std::ofstream(folder_ / "kernels") << "not a folder";
  EXPECT_THAT(LoadKernel(), absl_testing::IsOkAndHolds(ElementsAre(
                                AllOf(HasSubstr("compiled again"), HasSubstr(folder_.string())))));
}

}  // namespace
}  // namespace apcc::cuda
