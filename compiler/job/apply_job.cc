#include "compiler/job/apply_job.h"

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/algorithm/container.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/status_macros.h"
#include "compiler/import/input_shapes.h"
#include "compiler/import/running_statistics.h"
#include "compiler/job/default_sources.h"
#include "ir/layout/element_type.h"
#include "support/errors.h"
#include "support/names/names.h"

namespace apcc {
namespace {

bool Matches(std::string_view pattern, const proto::Parameter& parameter) {
  const auto matches = [&](std::string_view name) { return MatchesGlob(pattern, name); };
  return matches(parameter.name()) || absl::c_any_of(parameter.aliases(), matches);
}

std::vector<std::string> ParameterNames(const proto::Program& program) {
  std::vector<std::string> names;
  for (const proto::Parameter& parameter : program.parameters()) {
    names.push_back(parameter.name());
    names.insert(names.end(), parameter.aliases().begin(), parameter.aliases().end());
  }
  return names;
}

// A pattern may match what is a parameter already, as it does when the job is applied again.
absl::Status CheckParameterPatterns(const proto::Program& program, const proto::Job& job) {
  std::vector<std::string> names = ParameterNames(program);
  for (const proto::Input& input : program.inputs()) names.push_back(input.name());
  for (const std::string& pattern : job.parameters()) {
    if (absl::c_none_of(names, [&](const auto& name) { return MatchesGlob(pattern, name); })) {
      return Invalid("--parameters ", Quoted(pattern), " matches no input",
                     DidYouMean(pattern, names));
    }
  }
  return absl::OkStatus();
}

absl::Status MarkParameters(const proto::Job& job, proto::Program& program) {
  ABSL_RETURN_IF_ERROR(CheckParameterPatterns(program, job));
  const auto is_marked = [&](const proto::Input& input) {
    return absl::c_any_of(job.parameters(),
                          [&](const auto& pattern) { return MatchesGlob(pattern, input.name()); });
  };
  if (absl::c_none_of(program.inputs(), is_marked)) return absl::OkStatus();

  const std::map<std::string, int64_t> dims(job.dims().begin(), job.dims().end());
  ABSL_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, BindInputShapes(program, dims));
  absl::flat_hash_set<std::string> constants;
  for (const proto::NamedConstant& each : program.constants()) constants.insert(each.name());
  for (int i = 0; i < program.inputs_size(); ++i) {
    const proto::Input& input = program.inputs(i);
    if (!is_marked(input)) continue;
    proto::Parameter& parameter = *program.add_parameters();
    parameter.set_name(input.name());
    parameter.set_type(input.type());
    parameter.mutable_shape()->Assign(shapes[i].begin(), shapes[i].end());
    parameter.set_buffer(!IsFloat(input.type()));
    for (const std::string& dim : input.shape()) {
      if (!dims.contains(dim) || !constants.insert(BoundDimConstant(dim)).second) continue;
      proto::NamedConstant& size = *program.add_constants();
      size.set_name(BoundDimConstant(dim));
      size.mutable_value()->set_type(proto::I64);
      size.mutable_value()->add_ints(dims.at(dim));
    }
  }
  google::protobuf::erase_if(*program.mutable_inputs(), is_marked);
  LinkRunningStatistics(program);
  return absl::OkStatus();
}

absl::Status ApplyInitializers(const proto::Job& job, proto::Program& program) {
  for (const proto::Initializer& initializer : job.initializers()) {
    const std::string& pattern = initializer.pattern();
    const proto::TensorSource& source = initializer.source();
    if (!source.has_fill() && !source.has_normal() && !source.has_uniform()) {
      return Invalid("the initializer of ", Quoted(pattern),
                     " needs a source: fill, normal or uniform");
    }
    bool matched = false;
    for (proto::Parameter& parameter : *program.mutable_parameters()) {
      if (!Matches(pattern, parameter)) continue;
      matched = true;
      *parameter.mutable_source() = source;
      parameter.mutable_source()->clear_is_default();
    }
    if (!matched) {
      return Invalid("the initializer of ", Quoted(pattern), " matches no parameter",
                     DidYouMean(pattern, ParameterNames(program)));
    }
  }
  for (const proto::Parameter& parameter : program.parameters()) {
    const proto::TensorSource& source = parameter.source();
    if (!IsFloat(parameter.type()) && (source.has_normal() || source.has_uniform()) &&
        absl::c_any_of(job.initializers(),
                       [&](const auto& each) { return Matches(each.pattern(), parameter); })) {
      return Invalid("an initializer gives random values to ", Quoted(parameter.name()),
                     ", which holds ", TypeName(parameter.type()), "; give it a fill");
    }
  }
  return absl::OkStatus();
}

}  // namespace

bool NeedsJob(const proto::Program& program, const proto::Job& job) {
  return !job.parameters().empty() || !job.initializers().empty() ||
         absl::c_any_of(program.parameters(), NeedsDefaultSource);
}

absl::StatusOr<proto::Program> ApplyJob(proto::Program program, const proto::Job& job) {
  if (!job.parameters().empty()) ABSL_RETURN_IF_ERROR(MarkParameters(job, program));
  ABSL_RETURN_IF_ERROR(ApplyInitializers(job, program));
  if (absl::c_any_of(program.parameters(), NeedsDefaultSource)) AddDefaultSources(program);
  return program;
}

}  // namespace apcc
