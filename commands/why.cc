#include "commands/why.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/types/span.h"
#include "ir/layout/layout_text.h"
#include "support/errors.h"
#include "support/names/names.h"
#include "support/table.h"

namespace apcc::cli {
namespace {

using Cause = proto::ValueLayout::Cause;

// A long chain keeps this many links at each end.
constexpr int64_t kLinksAtEachEnd = 4;
constexpr size_t kPrintedAnswers = 20;

// A Plan's causes refer to values that exist, and never form a cycle.
class Tracer {
 public:
  explicit Tracer(const plan::Plan& plan) : plan_(plan) {}

  Why Answer(const proto::ValueLayout& value, const std::string& name) const {
    Why why{name, LayoutOf(value), NodeAt(value.origin()), value.annotation()};
    const Sharding& sharding = ShardingOf(value);
    for (const AxisRef& part : sharding.SplitAxes()) {
      const std::string& axis = sharding.mesh.axes()[part.axis].name;
      if (std::ranges::count(why.axes, axis, &Why::Axis::name) > 0) continue;
      why.axes.push_back(Trace(value, axis));
    }
    return why;
  }

 private:
  Why::Axis Trace(const proto::ValueLayout& start, const std::string& axis) const {
    std::vector<const Cause*> causes;
    const proto::ValueLayout* value = &start;
    while (const Cause* cause = CauseOf(*value, axis)) {
      value = &plan_.message().values(cause->from());
      // A value inside a node means nothing to the user.
      if (!value->names().empty() || CauseOf(*value, axis) == nullptr) causes.push_back(cause);
    }
    Why::Axis traced{axis, value->annotation()};
    if (const int64_t excess = std::ssize(causes) - 2 * kLinksAtEachEnd; excess > 1) {
      traced.omitted = excess;
      causes.erase(causes.begin() + kLinksAtEachEnd, causes.end() - kLinksAtEachEnd);
    }
    for (const Cause* cause : causes) {
      const proto::ValueLayout& from = plan_.message().values(cause->from());
      traced.chain.push_back(
          {from.names().empty() ? "" : from.names(0), LayoutOf(from), NodeAt(cause->through())});
    }
    return traced;
  }

  const Cause* CauseOf(const proto::ValueLayout& value, const std::string& axis) const {
    for (const Cause& cause : value.causes()) {
      if (ShardingOf(value).mesh.axes()[cause.axis()].name == axis) return &cause;
    }
    return nullptr;
  }

  const Sharding& ShardingOf(const proto::ValueLayout& value) const {
    return plan_.shardings()[value.sharding()];
  }

  std::string LayoutOf(const proto::ValueLayout& value) const {
    const Sharding& sharding = ShardingOf(value);
    return absl::StrCat(FormatSharding(sharding),
                        plan_.meshes().size() > 1 ? " on " + sharding.mesh.name() : "");
  }

  Why::Node NodeAt(int origin) const {
    const proto::Origin& message = plan_.message().origins(origin);
    return {message.name(), message.module()};
  }

  const plan::Plan& plan_;
};

absl::Status NoMatch(const proto::Plan& plan, std::string_view pattern) {
  std::vector<std::string> names;
  for (const proto::ValueLayout& value : plan.values()) {
    names.insert(names.end(), value.names().begin(), value.names().end());
  }
  return absl::NotFoundError(absl::StrCat(
      "no value of the forward pass matches ", Quoted(pattern), DidYouMean(pattern, names),
      "\nA value that was folded, merged with another or fused into attention has no "
      "layout of its own."));
}

std::string NodeText(const Why::Node& node) {
  return Printable(absl::StrCat(node.name, node.module.empty() ? "" : " in " + node.module));
}

std::string AxisText(const Why::Axis& axis) {
  const std::string head =
      absl::StrCat("  split over ", Printable(axis.name), " by ",
                   axis.annotation.empty() ? "the compiler's choice" : Printable(axis.annotation));
  if (axis.chain.empty()) return head + "\n";
  TableRows rows;
  for (const Why::Link& link : axis.chain) {
    if (axis.omitted > 0 && std::ssize(rows) == kLinksAtEachEnd) {
      rows.push_back({absl::StrCat("    ... ", axis.omitted, " more"), "", ""});
    }
    rows.push_back({absl::StrCat("    from ", link.name.empty() ? "a value" : Printable(link.name)),
                    Printable(link.layout), absl::StrCat("through ", NodeText(link.through))});
  }
  return absl::StrCat(head, ":\n", FormatTable(rows));
}

std::string AnswerText(const Why& why) {
  std::string text = absl::StrCat(Printable(why.name), " is ", Printable(why.layout));
  if (!why.node.name.empty() && why.node.name != why.name) {
    absl::StrAppend(&text, ", given by ", NodeText(why.node));
  }
  text += "\n";
  for (const Why::Axis& axis : why.axes) text += AxisText(axis);
  if (!why.axes.empty()) return text;
  return absl::StrCat(text, "  whole, ",
                      why.annotation.empty() ? "since no annotation reaches it"
                                             : "as annotated by " + Printable(why.annotation),
                      "\n");
}

}  // namespace

absl::StatusOr<std::vector<Why>> AskWhy(const plan::Plan& plan, std::string_view pattern) {
  const auto& values = plan.message().values();
  if (values.empty()) {
    return Invalid(
        "the plan does not record what caused its layouts, as an older apcc made it; compile it "
        "again");
  }
  const Tracer tracer(plan);
  std::vector<Why> answers;
  for (const proto::ValueLayout& value : values) {
    const auto name = std::ranges::find_if(
        value.names(), [&](const std::string& each) { return MatchesGlob(pattern, each); });
    if (name == value.names().end()) continue;
    answers.push_back(tracer.Answer(value, *name));
  }
  if (answers.empty()) return NoMatch(plan.message(), pattern);
  return answers;
}

std::string WhyText(const std::vector<Why>& answers) {
  std::string text =
      absl::StrJoin(absl::MakeSpan(answers).subspan(0, kPrintedAnswers), "\n",
                    [](std::string* out, const Why& why) { out->append(AnswerText(why)); });
  if (answers.size() > kPrintedAnswers) {
    absl::StrAppend(&text, "\nand ", answers.size() - kPrintedAnswers,
                    " more; narrow the pattern, or use --json\n");
  }
  return text;
}

}  // namespace apcc::cli
