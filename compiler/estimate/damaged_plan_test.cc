// Damages sound plans at random, and hands them to everything that reads a plan. Nothing may crash,
// and visiting one rank of each class must give what visiting every rank does.
#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "compiler/estimate/estimate.h"
#include "compiler/estimate/report.h"
#include "gtest/gtest.h"
#include "ir/plan/plan_builder.h"
#include "ir/plan/plan_text.h"
#include "ir/plan/verifier.h"

namespace apcc {
namespace {

using google::protobuf::FieldDescriptor;
using plan::PlanBuilder;
using plan::Value;
using Damage = std::optional<proto::Plan> (*)(proto::Plan, std::mt19937&);

// This and the next have the kinds of instruction that the two shared plans lack.
PlanBuilder OtherKinds() {
  PlanBuilder b("x=2,y=3");
  const Value in = b.Input("in", "[2,5{y}]");
  const Value wire = b.Temporary("wire", "[2,5]");
  const Value whole = b.Temporary("whole", "[2,5]");
  const Value ids = b.Temporary("ids", "[1,2]", proto::I64);
  const Value picks = b.Temporary("picks", "[1,1,2,5]");
  const Value sums = b.Temporary("sums", "[1,1,2,5]");
  const Value rows = b.Temporary("rows", "[2{x},5]");
  b.Collective(proto::ALL_GATHER, 0, "y", {in}, {wire});
  proto::Reblock& concat = *b.Reblock(proto::Reblock::CONCAT, wire, whole).mutable_reblock();
  concat.set_other(in.sharding);
  b.Add({}, {ids}).mutable_iota()->set_sharding(b.Layout("[2]", 0));
  const Value table = whole.Window(0, {1, 1, 2, 5}, {10, 10, 5, 1});
  b.Add({table, ids}, {picks}).mutable_gather()->set_rows(b.Layout("[4{x}]", 0));
  b.Add({picks, ids, table}, {sums}).mutable_scatter_add()->set_rows(b.Layout("[2]", 0));
  b.Add({sums.Window(0, {1, 2, 5}, {10, 5, 1})}, {whole.Window(0, {1, 2, 5}, {10, 5, 1})})
      .mutable_scan();
  b.Reblock(proto::Reblock::SLICE, whole, rows);
  b.Collective(proto::REDUCE_SCATTER, 1, "x", {whole}, {rows});
  b.Collective(proto::SEND_RECV, 2, "x+y", {rows}, {b.Output("out", "[2,5{y+x}]")});
  proto::Instruction& max = b.Copy(whole, wire.Window(0, {2, 5}, {1, 0}));
  max.mutable_fused()->set_row_rank(1);
  b.ExpressionOf(max).mutable_nodes(1)->set_row_reduction(proto::MAX);
  b.ExpressionOf(max).mutable_stores(0)->set_per_row(true);
  return b;
}

PlanBuilder LayersAndExchanges() {
  PlanBuilder b("x=3,y=2");
  const Value image = b.Input("image", "[1,2,6{x}]");
  const Value halo = b.Temporary("halo", "[1,2,6{x}]");
  b.Collective(proto::PERMUTE, 0, "x", {image}, {halo})
      .mutable_collective()
      ->mutable_moves(0)
      ->set_shift(1);
  b.MakeWindow(b.Add({halo}, {b.Output("pooled", "[1,2,3{x}]")}), proto::MAX_POOL,
               {.image = 6, .windows = 3, .size = 2, .stride = 2}, "x");
  b.MakeWindow(b.Add({b.Input("stretch", "[1,1,2,4]"), b.Input("filter", "[1,2,2,3]")},
                     {b.Output("convolved", "[1,1,2,5{x}]")}),
               proto::CONVOLVE, {.image = 5, .windows = 5, .size = 3, .pad = 1}, "x",
               /*halo=*/true);
  const Value heads = b.Temporary("heads", "[5{x},4,2]");
  b.Collective(proto::ALL_TO_ALL, 1, "x", {b.Input("tokens", "[5,4{x},2]")}, {heads});
  b.Add({heads, heads, heads, heads}, {b.Output("dk", "[5{x},4,2]")})
      .mutable_attention()
      ->add_gradients(1);
  const Value rows = b.Temporary("rows", "[6{x+y},2]");
  b.Collective(proto::PERMUTE, 2, "x+y", {b.Input("swapped", "[6{y+x},2]")}, {rows});
  const Value route = b.Temporary("route", "[1,1]", proto::I64);
  b.Add({rows}, {route}).mutable_top_k();
  b.Add({rows, b.Input("experts", "[2{y},2,3]"), route.Window(0, {1}, {1})},
        {b.Output("mixed", "[1,3]")})
      .mutable_routed_matmul()
      ->set_rows(b.Layout("[2{y}]", 0));
  b.message().add_values();
  b.message().add_values()->add_causes();
  return b;
}

// Mostly to small values, which are the likeliest to still parse and to name something that exists.
std::optional<proto::Plan> ChangeBytes(proto::Plan message, std::mt19937& random) {
  std::string bytes = message.SerializeAsString();
  for (uint32_t edits = 1 + random() % 2; edits > 0; --edits) {
    const uint32_t limit = random() % 4 == 0 ? 128 : 8;
    const size_t at = random() % bytes.size();
    bytes[at] = static_cast<char>(random() % limit);
  }
  return message.ParseFromString(bytes) ? std::optional(message) : std::nullopt;
}

// Walks down at random, and drops an element of a list or gives a number an extreme value.
void ChangeOneField(google::protobuf::Message& message, std::mt19937& random) {
  constexpr std::array<int64_t, 10> kValues = {-1,
                                               0,
                                               1,
                                               2,
                                               5,
                                               std::numeric_limits<int32_t>::max(),
                                               int64_t{1} << 40,
                                               int64_t{1} << 57,
                                               std::numeric_limits<int64_t>::max(),
                                               std::numeric_limits<int64_t>::min()};
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  std::vector<const FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  if (type.field_count() == 0) return;
  fields.push_back(type.field(static_cast<int>(random() % type.field_count())));
  const FieldDescriptor* field = fields[random() % fields.size()];
  const int64_t value = kValues[random() % kValues.size()];
  const bool nested = field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE;
  if (field->is_repeated()) {
    const int size = reflection.FieldSize(message, field);
    if (size == 0) return;
    if (!nested || random() % 16 == 0) return reflection.RemoveLast(&message, field);
    const int index = static_cast<int>(random() % size);
    ChangeOneField(*reflection.MutableRepeatedMessage(&message, field, index), random);
  } else if (nested) {
    ChangeOneField(*reflection.MutableMessage(&message, field), random);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) {
    reflection.SetInt64(&message, field, value);
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT32) {
    reflection.SetInt32(&message, field, static_cast<int32_t>(value));
  } else if (field->cpp_type() == FieldDescriptor::CPPTYPE_ENUM) {
    reflection.SetEnumValue(&message, field, static_cast<int>(value));
  }
}

std::optional<proto::Plan> ChangeFields(proto::Plan message, std::mt19937& random) {
  // Most of a plan is its instructions, which a walk from the top seldom reaches.
  auto& code = *message.mutable_stages(0)->mutable_sections(0)->mutable_instructions();
  if (random() % 2 == 0) {
    ChangeOneField(code[static_cast<int>(random() % code.size())], random);
  } else {
    ChangeOneField(message, random);
  }
  return message;
}

void ExplainAll(const plan::Plan& plan, const Estimate& estimate, const Cluster& cluster) {
  const MemoryEstimate memory = ExplainMemory(plan, cluster).value();
  const Communication communication =
      ExplainCommunication(plan, StepTrace::Simulate(plan, cluster).value());
  EXPECT_EQ(memory.Fullest().arena_bytes, estimate.peak_memory_bytes);
  EXPECT_EQ(communication.collectives.empty(), estimate.collectives.empty());
  EXPECT_FALSE((MemoryTables(memory) + CommunicationTables(communication)).empty());
}

void Survive(Damage damage) {
  proto::Cluster machines = Cluster::Preset("h100:256x4", 1)->message();
  // No plan fits, so each gets advice.
  machines.mutable_device()->set_memory_bytes(1);
  const Cluster cluster = Cluster::Create(machines).value();
  std::mt19937 random(1);
  for (PlanBuilder b : {plan::TrainingPlan("dp=3,tp=2", 4, 3), plan::TwoStagePlan(3, 4),
                        OtherKinds(), LayersAndExchanges()}) {
    ASSERT_EQ(plan::Verify(b.Build()), absl::OkStatus());
    int accepted = 0;
    int rejected = 0;
    for (int round = 0; round < 8000; ++round) {
      const std::optional<proto::Plan> message = damage(b.message(), random);
      if (!message) continue;
      const absl::StatusOr<plan::Plan> plan = plan::Plan::Create(*message);
      if (!plan.ok()) continue;
      ASSERT_TRUE(plan::PlanText(*plan).ok());
      ASSERT_TRUE(plan::PlanText(*plan, plan->world_size() - 1).ok());
      const absl::Status status = plan::Verify(*plan);
      ASSERT_EQ(status.code(), plan::Verify(*plan, {.every_rank = true}).code()) << status;
      const absl::StatusOr<Estimate> estimate = EstimatePlan(*plan, cluster);
      ++(status.ok() ? accepted : rejected);
      if (!status.ok()) continue;
      ASSERT_EQ(EstimateJson(estimate.value()),
                EstimateJson(EstimatePlan(*plan, cluster, {.every_rank = true}).value()));
      ExplainAll(*plan, *estimate, cluster);
    }
    EXPECT_GT(accepted, 50);
    EXPECT_GT(rejected, 50);
  }
}

TEST(DamagedPlanTest, ChangedBytes) { Survive(ChangeBytes); }
TEST(DamagedPlanTest, ChangedFields) { Survive(ChangeFields); }

}  // namespace
}  // namespace apcc
