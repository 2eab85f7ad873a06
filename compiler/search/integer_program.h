// Minimizes over columns from 0 to 1, with rows that are equations. HiGHS does the work.
#ifndef APCC_COMPILER_SEARCH_INTEGER_PROGRAM_H_
#define APCC_COMPILER_SEARCH_INTEGER_PROGRAM_H_

#include <vector>

#include "absl/status/statusor.h"

namespace apcc::search {

class IntegerProgram {
 public:
  // Returns its index.
  int AddColumn(double cost, bool is_integer);
  // The terms that are added next come to `sum`.
  void BeginRow(double sum);
  void AddTerm(int column, double factor);

  // A value for each column.
  absl::StatusOr<std::vector<double>> Solve() const;

 private:
  absl::StatusOr<std::vector<double>> Run(bool is_relaxed) const;
  bool IsIntegral(const std::vector<double>& solution) const;

  std::vector<double> costs_;
  // HiGHS's variable types.
  std::vector<int> types_;
  std::vector<double> sums_;
  std::vector<int> starts_;
  std::vector<int> columns_;
  std::vector<double> factors_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_INTEGER_PROGRAM_H_
