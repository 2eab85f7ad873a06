// What the tests of the public API share.
#ifndef APCC_TESTS_API_SUPPORT_H_
#define APCC_TESTS_API_SUPPORT_H_

#include <string>
#include <utility>
#include <vector>

#include "absl/log/absl_check.h"
#include "apcc/compiler.h"
#include "apcc/session.h"

namespace apcc::api {

template <typename T>
T Must(absl::StatusOr<T> result) {
  ABSL_CHECK_OK(result.status());
  return *std::move(result);
}

// `flags` are on top of one rank and inference.
Job JobOf(const Flags& flags);

// Values between -1 and 1, which differ with `seed`.
Tensor Wave(const Shape& shape, int seed);
std::vector<float> FloatsOf(const Tensor& tensor);

// x: f32[batch, 6] through "up" and "down", with a tanh after each, against y: f32[batch, 3].
Model Mlp();
// `activation` is a custom op or an ONNX operator, between the two layers.
void BuildMlp(ModelBuilder& b, const std::string& activation);

struct Batch {
  Batch(int64_t rows, int seed) : x(Wave({rows, 6}, seed)), y(Wave({rows, 3}, seed + 100)) {}
  Inputs inputs() const { return {{"x", x}, {"y", y}}; }

  Tensor x;
  Tensor y;
};

// The mean square of the rows ids: i64[2] of "table": f32[5, 3]. An id of 5 fails on its rank.
Model Lookup();
Inputs Ids(int64_t first, int64_t second);
// Trains that on two ranks, with such a failure between its steps.
void ExpectToOutlastAFailedEvaluation(SessionOptions options);

// The float64 oracle's, from the plan's starting weights.
std::vector<double> OracleLosses(const Model& model, const Job& job,
                                 const std::vector<std::map<std::string, Tensor>>& batches);
// For Batch(rows, 0), Batch(rows, 1)...
std::vector<double> OracleLosses(const Model& model, const Job& job, int64_t rows, int steps);
std::vector<double> Losses(Session& session, int64_t rows, int steps, int first = 0);

}  // namespace apcc::api

#endif  // APCC_TESTS_API_SUPPORT_H_
