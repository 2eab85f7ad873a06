#include "support/file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/status_is.h"

namespace apcc {
namespace {

namespace fs = std::filesystem;

using ::absl_testing::IsOkAndHolds;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class FileTest : public testing::Test {
 protected:
  FileTest() { fs::create_directories(folder_); }
  ~FileTest() override { fs::remove_all(folder_); }

  std::string Path(std::string_view name) const { return folder_ / name; }
  std::vector<std::string> Listing() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder_))
      names.push_back(entry.path().filename());
    return names;
  }

 private:
  fs::path folder_ = fs::path(testing::TempDir()) / "file_test";
};

TEST_F(FileTest, ReadsAndMapsWhatWasWritten) {
  for (const std::string& contents :
       {std::string(), std::string("a\0b", 3), std::string(200000, 'x')}) {
    ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), contents));
    EXPECT_THAT(ReadFile(Path("a")), IsOkAndHolds(contents));
    EXPECT_EQ(MappedFile::Open(Path("a"))->contents(), contents);
  }
  EXPECT_THAT(Listing(), ElementsAre("a"));
}

TEST_F(FileTest, AHugeFileIsMappedButNotRead) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), ""));
  fs::resize_file(Path("a"), size_t{3} << 30);
  EXPECT_THAT(ReadFile(Path("a")),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("2 GiB")));
  EXPECT_EQ(MappedFile::Open(Path("a"))->contents().size(), size_t{3} << 30);
}

TEST_F(FileTest, AMappingOutlastsTheFilesReplacement) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), "old"));
  const MappedFile mapped = *MappedFile::Open(Path("a"));
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), "newer"));
  EXPECT_EQ(mapped.contents(), "old");
}

TEST_F(FileTest, AKilledWriterLeavesNothing) {
  const int probe = open(Path("").c_str(), O_WRONLY | O_TMPFILE, 0600);
  if (probe < 0) GTEST_SKIP() << "this file system has no unnamed files";
  close(probe);
  const auto write_and_die = [&] {
    AtomicFileWriter writer = *AtomicFileWriter::Create(Path("a"));
    if (writer.Append("half").ok()) raise(SIGKILL);
  };
  EXPECT_EXIT(write_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_THAT(Listing(), ElementsAre());
}

TEST_F(FileTest, NothingChangesBeforeACommit) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), "old"));
  ABSL_ASSERT_OK(AtomicFileWriter::Create(Path("a"))->Append("abandoned"));
  ABSL_ASSERT_OK(CheckWritable(Path("a")));
  ABSL_ASSERT_OK(CheckWritable(Path("b")));
  EXPECT_THAT(Listing(), ElementsAre("a"));

  AtomicFileWriter writer = *AtomicFileWriter::Create(Path("a"));
  ABSL_ASSERT_OK(writer.Append("ne"));
  ABSL_ASSERT_OK(writer.Append("w"));
  EXPECT_THAT(ReadFile(Path("a")), IsOkAndHolds("old"));
  ABSL_ASSERT_OK(std::move(writer).Commit());
  EXPECT_THAT(ReadFile(Path("a")), IsOkAndHolds("new"));
}

// A limit on the size of files stands in for a full disk.
TEST_F(FileTest, AFailedWriteCannotBeCommitted) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), "old"));
  AtomicFileWriter writer = *AtomicFileWriter::Create(Path("a"));
  rlimit usual{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &usual), 0);
  const rlimit tight{4, usual.rlim_max};
  std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &tight), 0);
  const absl::Status status = writer.Append("too long");
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &usual), 0);

  EXPECT_THAT(status.message(), HasSubstr("cannot write '" + Path("a") + "': File too large"));
  EXPECT_EQ(std::move(writer).Commit(), status);
  EXPECT_THAT(ReadFile(Path("a")), IsOkAndHolds("old"));
  EXPECT_THAT(Listing(), ElementsAre("a"));
}

TEST_F(FileTest, ReplacingKeepsLinksAndPermissions) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), "old"));
  const fs::perms owner_only = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(Path("a"), owner_only);
  fs::create_symlink("a", Path("link"));
  ABSL_ASSERT_OK(WriteFileAtomically(Path("link"), "new"));
  EXPECT_TRUE(fs::is_symlink(Path("link")));
  EXPECT_THAT(ReadFile(Path("a")), IsOkAndHolds("new"));
  EXPECT_EQ(fs::status(Path("a")).permissions(), owner_only);
}

TEST_F(FileTest, APipeIsWrittenDirectlyAndNeverMapped) {
  const std::string pipe = Path("pipe");
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  ABSL_EXPECT_OK(CheckWritable(pipe));
  EXPECT_THAT(MappedFile::Open(pipe).status(),
              StatusIs(absl::StatusCode::kInvalidArgument, HasSubstr("Not a regular file")));
  const int reader = open(pipe.c_str(), O_RDONLY | O_NONBLOCK);
  ABSL_EXPECT_OK(WriteFileAtomically(pipe, "abc"));
  std::array<char, 4> received{};
  EXPECT_EQ(read(reader, received.data(), received.size()), 3);
  close(reader);
  EXPECT_THAT(received, ElementsAre('a', 'b', 'c', '\0'));
  EXPECT_TRUE(fs::is_fifo(pipe));
}

TEST_F(FileTest, BadPathsAreNamedWithTheirCause) {
  ABSL_ASSERT_OK(WriteFileAtomically(Path("a"), ""));
  const auto expect = [](const std::string& path, absl::StatusCode code, const std::string& cause) {
    for (const absl::Status& status : {ReadFile(path).status(), MappedFile::Open(path).status(),
                                       WriteFileAtomically(path, "x"), CheckWritable(path)}) {
      EXPECT_THAT(status, StatusIs(code, HasSubstr("'" + path + "': " + cause)));
    }
  };
  expect("", absl::StatusCode::kNotFound, "No such file");
  expect(Path("missing/a"), absl::StatusCode::kNotFound, "No such file");
  expect(Path(""), absl::StatusCode::kInvalidArgument, "Is a directory");
  expect(Path("a/b"), absl::StatusCode::kInvalidArgument, "Not a directory");
  expect(Path(std::string(300, 'n')), absl::StatusCode::kInvalidArgument, "File name too long");
  EXPECT_THAT(Listing(), ElementsAre("a"));
}

}  // namespace
}  // namespace apcc
