// Lowers a program that a test builds, and evaluates it.
#ifndef APCC_COMPILER_IMPORT_LOWER_FIXTURE_H_
#define APCC_COMPILER_IMPORT_LOWER_FIXTURE_H_

#include <algorithm>
#include <limits>
#include <map>
#include <numeric>
#include <string>
#include <vector>

#include "absl/log/absl_check.h"
#include "compiler/import/lower_program.h"
#include "compiler/import/program_builder.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "ir/dialect/builder.h"
#include "ir/dialect/interpreter.h"
#include "mlir/IR/Verifier.h"

namespace apcc {

using Numbers = std::vector<double>;

inline constexpr int64_t kMax = std::numeric_limits<int64_t>::max();
inline constexpr int64_t kMin = std::numeric_limits<int64_t>::min();

class LowerTest : public testing::Test {
 protected:
  std::string Floats(const Shape& shape, const Numbers& values) {
    return b_.Constant(FloatLiteral(shape, values));
  }
  std::string Ints(const Shape& shape, const std::vector<int64_t>& values,
                   ElementType type = proto::I64) {
    return b_.Constant(IntLiteral(shape, values, type));
  }
  std::string Int(int64_t value) { return Ints({}, {value}); }
  // 0, 1, 2...
  std::string Counting(const Shape& shape) {
    Numbers values(ElementCount(shape));
    std::iota(values.begin(), values.end(), 0);
    return Floats(shape, values);
  }

  // Lowers what `output` needs, so that a test can build several bad nodes.
  absl::StatusOr<LoweredProgram> Lower(const std::string& output,
                                       const std::map<std::string, int64_t>& dims = {}) {
    proto::Program program = b_.program();
    program.add_outputs(output);
    program.set_opset(opset_);
    std::vector<std::string> needed = {output};
    for (int n = program.nodes_size() - 1; n >= 0; --n) {
      const proto::Node& node = program.nodes(n);
      if (std::ranges::find_first_of(needed, node.outputs()) == needed.end()) {
        program.mutable_nodes()->DeleteSubrange(n, 1);
      } else {
        llvm::append_range(needed, node.inputs());
      }
    }
    return LowerProgram(program, dims, context_);
  }

  absl::StatusOr<HostTensor> Evaluate(const std::string& output) {
    absl::StatusOr<LoweredProgram> lowered = Lower(output);
    ABSL_CHECK_OK(lowered);
    ABSL_CHECK(mlir::succeeded(mlir::verify(*lowered->module)));
    return EvaluateConstant(
        std::ranges::find(lowered->values, output, [](auto& v) { return v.first; })->second);
  }

  void Expect(const std::string& output, const Shape& shape, const Numbers& expected) {
    SCOPED_TRACE(output);
    const absl::StatusOr<HostTensor> result = Evaluate(output);
    ASSERT_TRUE(result.ok()) << result.status();
    Numbers values(result->size());
    for (int64_t i = 0; i < result->size(); ++i) values[i] = result->AsDouble(i);
    EXPECT_EQ(result->shape, shape);
    EXPECT_THAT(values, testing::Pointwise(testing::DoubleNear(1e-6), expected));
  }

  std::string Error(const std::string& output, const std::map<std::string, int64_t>& dims = {}) {
    const absl::Status status = Lower(output, dims).status();
    EXPECT_TRUE(absl::IsInvalidArgument(status) || absl::IsUnimplemented(status)) << status;
    return std::string(status.message());
  }

  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  ProgramBuilder b_;
  int opset_ = 0;
};

}  // namespace apcc

#endif  // APCC_COMPILER_IMPORT_LOWER_FIXTURE_H_
