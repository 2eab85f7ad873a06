// The small parsers. An input's first word says which, as in "spec dp,_". If that word is a flag
// of `apcc compile`, each line is a flag with its value.
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "apcc/job.h"
#include "compiler/import/einsum_equation.h"
#include "compiler/job/job.h"
#include "ir/layout/layout_text.h"
#include "runtime/launch/protocol.h"
#include "support/byte_size.h"
#include "support/names/name_family.h"
#include "support/names/names.h"
#include "support/proto_file/proto_file.h"
#include "tests/fuzz/entry.h"
#include "tests/fuzz/scratch.h"

namespace apcc::fuzz {
namespace {

std::pair<std::string_view, std::string_view> SplitWord(std::string_view text) {
  return absl::StrSplit(text, absl::MaxSplits(' ', 1));
}

const Mesh& FixedMesh() {
  static const auto& mesh = *new Mesh(*Mesh::Create("mesh", {{"dp", 3}, {"tp", 4}}));
  return mesh;
}

void TrySharding(std::string_view text) {
  const absl::StatusOr<Sharding> sharding = ParseSharding(FixedMesh(), text);
  if (!Passes(sharding)) return;
  const absl::StatusOr<Sharding> again = ParseSharding(FixedMesh(), FormatSharding(*sharding));
  CHECK(again.ok() && *again == *sharding) << text << " is written " << FormatSharding(*sharding);
}

void TryGlob(std::string_view text) {
  const auto [pattern, name] = SplitWord(text);
  MatchesGlob(pattern, name);
  DidYouMean(pattern, {std::string(name), "h.0.attn.weight"});
  Quoted(name);
  NameFamily family;
  family.Add(name);
  family.Text();
}

// Between the processes of a job.
void TryMessage(std::string_view body) {
  launch::Unpack(body);
  launch::DecodeHello(body);
  launch::DecodeSighting(body);
  launch::DecodeFailure(body);
}

void TryFlags(std::string_view lines) {
  api::Flags flags;
  for (const std::string_view line : absl::StrSplit(lines, '\n'))
    flags.emplace_back(SplitWord(line));
  api::Job job;
  if (!Passes(job.Set(flags))) return;
  proto::Job message;
  if (Passes(ParseProtoFile(job.ToText(), "job", kJobFormatVersion, message)))
    Passes(ValidateJob(message));
}

}  // namespace

void Try(std::string_view bytes) {
  const auto [kind, text] = SplitWord(bytes);
  if (kind.starts_with("--")) return TryFlags(bytes);
  if (kind == "sharding") return TrySharding(text);
  if (kind == "glob") return TryGlob(text);
  if (kind == "message") return TryMessage(text);
  if (kind == "spec") Passes(ParseSpec(FixedMesh(), text, {12, 144}));
  if (kind == "size") Passes(ByteSizeFromText(text));
  if (kind == "preset") Passes(Cluster::Preset(text, 8));
  if (kind == "einsum") Passes(ParseEinsum(text, {2, 3}));
}

}  // namespace apcc::fuzz
