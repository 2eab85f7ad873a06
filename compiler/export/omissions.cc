#include "compiler/export/omissions.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "ir/layout/element_type.h"
#include "support/names/names.h"

namespace apcc::exporting {
namespace {

void OmitRecomputation(const proto::Job& job, Omissions& omissions) {
  auto cause = [](proto::Recompute mode) {
    const std::string name = absl::AsciiStrToLower(proto::Recompute_Name(mode));
    return absl::StrCat("recomputation (", absl::StripPrefix(name, "recompute_"),
                        ") is not exported, so more activations are kept than in the plan");
  };
  if (job.recompute() != proto::RECOMPUTE_NONE) omissions.Add(cause(job.recompute()));
  for (const proto::ModuleSettings& module : job.modules()) {
    if (module.recompute() != proto::RECOMPUTE_NONE && module.recompute() != job.recompute()) {
      omissions.Add(cause(module.recompute()), module.pattern());
    }
  }
}

}  // namespace

Omissions::Names& Omissions::NamesOf(std::string_view cause) {
  const auto [entry, added] = names_.try_emplace(std::string(cause));
  if (added) causes_.emplace_back(cause);
  return entry->second;
}

void Omissions::Add(std::string_view cause) { NamesOf(cause); }

void Omissions::Add(std::string_view cause, std::string_view name) {
  NamesOf(cause)[NameFamily::KeyOf(name)].Add(name);
}

std::vector<std::string> Omissions::Sentences() const {
  std::vector<std::string> sentences;
  for (const std::string& cause : causes_) {
    std::vector<std::string> names;
    for (const auto& [key, family] : names_.at(cause)) names.push_back(Quoted(family.Text()));
    sentences.push_back(absl::StrCat(cause, names.empty() ? "" : ": ", absl::StrJoin(names, ", ")));
  }
  return sentences;
}

void OmitTrainingSettings(const proto::Job& job, Omissions& omissions) {
  if (job.has_optimizer()) {
    omissions.Add(
        absl::StrCat("the optimizer (",
                     absl::AsciiStrToLower(proto::Optimizer::Kind_Name(job.optimizer().kind())),
                     "), its settings and the choice of what it trains are not exported"));
    OmitRecomputation(job, omissions);
  }
  if (job.precision() == proto::F16 || job.precision() == proto::BF16) {
    omissions.Add(absl::StrCat("mixed precision (", TypeName(job.precision()),
                               ") is not exported, so the model computes in its own types"));
  }
  if (job.has_bucket_bytes() || job.has_communicators() || job.no_overlap() ||
      job.gradient_precision() != proto::ELEMENT_TYPE_UNSPECIFIED) {
    omissions.Add(
        "the job's settings for communication (buckets, communicators, overlap and the gradients' "
        "type) are not exported");
  }
}

}  // namespace apcc::exporting
