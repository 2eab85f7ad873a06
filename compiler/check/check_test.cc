#include "compiler/check/check.h"

#include <string>

#include "compiler/compile.h"
#include "compiler/import/program_builder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "support/proto_file/proto_file.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Classifies 12 ids of 50 into 7 classes. The gradient of `shift` is zero in theory, since it moves
// all logits alike. `gain` scales the gradient of `bias`, and no value.
proto::Program Classifier(double gain = 1) {
  ProgramBuilder b("classifier");
  const std::string ids = b.Input("ids", proto::I64, {12});
  const std::string labels = b.Input("labels", proto::I64, {12});
  const std::string rows = b.Op("Gather", {b.Parameter("table", {50, 8}, NormalSource(1)), ids});
  std::string logits = b.Op("MatMul", {rows, b.Parameter("head", {8, 7}, NormalSource(0.3))});
  logits =
      b.Op("Add", {logits, b.Op("Mul", {b.Parameter("bias", {7}, FillSource(0)), b.Scalar(gain)})});
  logits = b.Op("Add", {logits, b.Parameter("shift", {1}, FillSource(0))});
  b.Output(b.Op("SoftmaxCrossEntropyLoss", {logits, labels}, {{"ignore_index", -100}}), "loss");
  return b.program();
}

proto::Job JobWith(const std::string& optimizer) {
  proto::Job job;
  const absl::Status status = ParseProtoFile(R"(
      meshes { axes { name: "dp" size: 2 } axes { name: "tp" size: 2 } }
      shard { pattern: "ids" spec: "dp" }
      shard { pattern: "labels" spec: "dp" }
      shard { pattern: "table" spec: "tp,_" })" + optimizer,
                                             "test", 1, job);
  EXPECT_TRUE(status.ok()) << status;
  return job;
}

// Checks the plan of `compiled` against the oracle of the true classifier.
CheckReport Check(const proto::Program& compiled, const std::string& optimizer,
                  const CheckOptions& options = {}) {
  const proto::Job job = JobWith(optimizer);
  return CheckPlan(Classifier(), job, Compile(compiled, job).value(), options).value();
}

TEST(CheckTest, PassesATruePlanAndCatchesAHalvedGradient) {
  for (const char* optimizer :
       {"optimizer { kind: SGD lr: 0.1 }", "optimizer { kind: MOMENTUM }",
        "optimizer { kind: ADAM lr: 0.01 weight_decay: 0.1 }", "optimizer { kind: ADAMW }"}) {
    SCOPED_TRACE(optimizer);
    const CheckReport passed = Check(Classifier(), optimizer);
    EXPECT_EQ(passed.status(), absl::OkStatus());
    EXPECT_EQ(passed.steps.size(), 3);
    EXPECT_THAT(passed.warnings, IsEmpty());

    const CheckReport failed = Check(Classifier(/*gain=*/0.5), optimizer);
    EXPECT_THAT(failed.status().message(), HasSubstr("'bias"));
    EXPECT_EQ(failed.steps.size(), 1);
  }
}

TEST(CheckTest, MakesUpIndicesThatCoverWhatTheyIndex) {
  const CheckReport report = Check(Classifier(), "");
  EXPECT_EQ(report.status(), absl::OkStatus());
  EXPECT_EQ(report.steps.size(), 1);
  EXPECT_THAT(report.notes, ElementsAre(HasSubstr("ids in [0, 50), labels in [0, 7) or -100")));
}

TEST(CheckTest, WarnsWhenBothSidesAreUndefined) {
  // The mean over no labels is NaN.
  const HostTensor ids = HostTensor::Zeros(proto::I64, {12});
  HostTensor labels = ids;
  labels.ints.assign(12, -100);
  const CheckReport report =
      Check(Classifier(), "", {.batches = {{{"ids", ids}, {"labels", labels}}}});
  EXPECT_THAT(report.warnings, ElementsAre(HasSubstr("'loss' has NaN")));
}

}  // namespace
}  // namespace apcc
