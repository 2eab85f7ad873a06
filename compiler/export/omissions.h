// Collects what an export leaves out, a sentence for each cause.
#ifndef APCC_COMPILER_EXPORT_OMISSIONS_H_
#define APCC_COMPILER_EXPORT_OMISSIONS_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "proto/job.pb.h"
#include "support/names/name_family.h"

namespace apcc::exporting {

class Omissions {
 public:
  void Add(std::string_view cause);
  // The sentence ends with the names of all that it applies to.
  void Add(std::string_view cause, std::string_view name);

  // In the order in which their causes first came.
  std::vector<std::string> Sentences() const;

 private:
  using Names = std::map<NameFamily::Key, NameFamily>;

  Names& NamesOf(std::string_view cause);

  std::vector<std::string> causes_;
  std::map<std::string, Names> names_;
};

// The job's settings that are no layout, and so have no place in any target.
void OmitTrainingSettings(const proto::Job& job, Omissions& omissions);

}  // namespace apcc::exporting

#endif  // APCC_COMPILER_EXPORT_OMISSIONS_H_
