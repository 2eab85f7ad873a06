#include "compiler/report/sweep_report.h"

#include "compiler/report/page.h"
#include "compiler/report/sweep_files.h"

namespace apcc::report {

std::string SweepReport(const sweep::Results& results) {
  return Html({.title = results.model,
               .summary = sweep::ResultsTable(results),
               .json = sweep::ResultsJson(results),
               .script = kSweepScript});
}

}  // namespace apcc::report
