// Turns a candidate into an ordinary job.
#ifndef APCC_COMPILER_SEARCH_JOB_WRITER_H_
#define APCC_COMPILER_SEARCH_JOB_WRITER_H_

#include "compiler/search/candidates.h"
#include "compiler/search/patterns.h"

namespace apcc::search {

class JobWriter {
 public:
  explicit JobWriter(const Problem& problem) : problem_(problem), patterns_(problem.model.names) {}

  // The user's job with the rest filled in, and no search left to do.
  proto::Job Write(const Candidate& candidate, const Outlook& outlook);

 private:
  void WriteSpecs(const MeshLayout& layout, proto::Job& job);

  const Problem& problem_;
  PatternFinder patterns_;
};

}  // namespace apcc::search

#endif  // APCC_COMPILER_SEARCH_JOB_WRITER_H_
