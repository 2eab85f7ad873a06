#include "tests/property/random_case.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "ir/layout/layout_proto.h"
#include "ir/layout/layout_text.h"
#include "ir/layout/random_layouts.h"
#include "tests/integration/slow_cluster.h"
#include "tests/property/draft.h"
#include "tests/property/pipeline_options.h"
#include "tests/property/training_options.h"

namespace apcc {
namespace {

constexpr int64_t kLargestTensor = 600;

class CaseMaker {
 public:
  explicit CaseMaker(const PipelineOptions& pipeline) : pipeline_(pipeline) {
    d_.apart = pipeline.microbatches > 1;
  }

  void ChooseJob(Choices c) {
    const char* axes = c.OneOf({"a=2", "a=3", "a=4", "a=2,b=2", "a=2,b=3", "a=1,b=5"});
    meshes_ = {*Mesh::Create("first", *ParseMeshAxes(axes))};
    if (c.OneIn(3) && pipeline_.workers == 0) {
      // Beside the first mesh, or overlapping it.
      const int64_t start = meshes_[0].size() - c.Below(3);
      meshes_.push_back(*Mesh::CreateStrided(
          "second", *ParseMeshAxes(c.OneOf({"a=2", "c=3", "b=2,a=2"})), start, {}));
    }
    for (const Mesh& mesh : meshes_) *job_.add_meshes() = ToProto(mesh);
    sparseness_ = 2 + c.Below(7);
    if (c.Below(5) > 0) {
      job_.mutable_optimizer()->set_kind(
          c.OneOf({proto::Optimizer::SGD, proto::Optimizer::MOMENTUM}));
      job_.mutable_optimizer()->set_lr(0.05);
      job_.set_bucket_bytes(1 + c.Below(500));
    }
    job_.set_no_overlap(c.OneIn(8));
    if (c.OneIn(2)) {
      job_.set_cluster("h100:4x3");
    } else if (c.OneIn(2)) {
      *job_.mutable_custom_cluster() = SlowCluster();
    }
    if (c.OneIn(8)) job_.set_attention(proto::Job::UNFUSED);
    if (c.OneIn(4)) job_.set_sequence_parallel(meshes_[0].axes().back().name);
    has_modules_ = c.Below(4) > 0;
  }

  void AddInput(Choices c) {
    Shape shape(1 + c.Below(4));
    for (int64_t& size : shape) size = c.Size();
    if (d_.apart) shape[0] += pipeline_.microbatches - 1;
    while (ElementCount(shape) > kLargestTensor) shape.pop_back();
    const Named x{d_.b.Input("x", proto::F64, {shape.begin(), shape.end()}), shape};
    if (c.OneIn(2)) Annotate(c, x);
    results_.push_back(d_.Op("Mul", {x, d_.Parameter(d_.Shared(shape))}, shape));
    AnnotateNewValues(c);
  }

  void AddStep(Choices c) {
    if (!has_modules_) return Grow(c);
    const auto scope = d_.b.Module(absl::StrCat("layers.", results_.size() - 1));
    Grow(c);
  }

  void Grow(Choices& c) {
    Named x = c.OneIn(5) ? Earlier(c) : results_.back();
    if (pipeline_.microbatches > 1) {
      d_.apart = results_.size() != pipeline_.free_step;
      may_couple_examples_ |= !d_.apart;
    }
    if (d_.apart && x.rank() == 1) x = d_.Reshape(x, {x.shape[0], 1});
    const std::vector<Growth>& growths = c.OneIn(3) ? LayerGrowths() : TensorGrowths();
    const Growth growth = growths[c.Below(std::ssize(growths))];
    Named y = x.rank() == 0 ? d_.Op("Add", {x, d_.Parameter({4})}, {4}) : growth(d_, c, x);
    while (ElementCount(y.shape) > kLargestTensor) y = ReduceOneDim(d_, c, y);
    if (const Named other = Earlier(c); other.shape == y.shape && c.OneIn(2)) {
      y = d_.Op(c.OneOf({"Add", "Sub", "Mul"}), {y, other}, y.shape);
    }
    // Large values would magnify rounding, in a sine or a softmax, beyond the tolerance.
    results_.push_back(results_.size() % 2 == 0 ? d_.Unary("Asinh", y) : y);
    AnnotateNewValues(c);
  }

  RandomCase Finish(Choices c) {
    auto mean = [&](const Named& x) {
      return d_.Op("ReduceMean", {d_.Unary("Sin", x)}, {}, {{"keepdims", 0}});
    };
    // The first result gives the loss a parameter, whatever the others lost on the way.
    const std::vector<Named> terms = {mean(results_.back()), mean(Earlier(c)), mean(results_[0])};
    d_.b.Output(d_.Op("Sum", terms, {}).name);
    if (c.OneIn(2)) job_.add_keep_outputs(results_.back().name);
    AnnotateNewValues(c);
    RandomCase made{d_.b.program(), job_, may_couple_examples_};
    for (proto::Parameter& parameter : *made.program.mutable_parameters()) {
      for (const auto& [buffer, next] : d_.updates) {
        if (buffer != parameter.name()) continue;
        parameter.set_buffer(true);
        parameter.set_next(next);
      }
    }
    return made;
  }

  const std::vector<Mesh>& meshes() const { return meshes_; }

 private:
  Named Earlier(Choices& c) { return results_[c.Below(std::ssize(results_))]; }

  static std::string Spec(Choices& c, const Mesh& mesh, const Shape& shape) {
    std::mt19937 random(c.Below(1 << 20));
    const Sharding sharding = RandomSharding(random, mesh, shape);
    return absl::StrJoin(sharding.dims, ",", [&](std::string* out, const DimLayout& dim) {
      const std::string exact = FormatSharding({mesh, {dim}});
      if (dim.IsWhole()) {
        out->append(c.OneIn(3) ? "?" : "_");
      } else {
        out->append(c.OneIn(2) ? exact.substr(1, exact.size() - 2) : FormatAxes(mesh, dim.axes()));
      }
    });
  }

  void Annotate(Choices& c, const Named& value) {
    const Mesh& mesh = meshes_[c.Below(std::ssize(meshes_))];
    proto::ValueAnnotation& annotation = *job_.add_shard();
    annotation.set_pattern(value.name);
    annotation.set_mesh(mesh.name());
    annotation.set_spec(Spec(c, mesh, value.shape));
  }

  void AnnotateNewValues(Choices& c) {
    for (; annotated_ < d_.values.size(); ++annotated_) {
      const Named& value = d_.values[annotated_];
      if (!value.name.empty() && c.OneIn(sparseness_)) Annotate(c, value);
    }
    for (const auto& [lhs, rhs, result] : std::exchange(d_.matmuls, {})) {
      if (!c.OneIn(5)) continue;
      const Mesh& mesh = meshes_[c.Below(std::ssize(meshes_))];
      proto::OpAnnotation& annotation = *job_.add_ops();
      annotation.set_pattern(result.name);
      annotation.set_mesh(mesh.name());
      for (const Named& operand : {lhs, rhs}) {
        annotation.add_operands(c.Below(3) == 0 ? "" : Spec(c, mesh, operand.shape));
      }
      if (c.OneIn(2)) annotation.add_results(Spec(c, mesh, result.shape));
    }
  }

  const PipelineOptions pipeline_;
  bool may_couple_examples_ = false;
  Draft d_;
  proto::Job job_;
  std::vector<Mesh> meshes_;
  // One value in this many is annotated.
  int64_t sparseness_ = 2;
  // Each step is then a block, for ZeRO and recomputation.
  bool has_modules_ = false;
  size_t annotated_ = 0;
  std::vector<Named> results_;
};

}  // namespace

RandomCase MakeCase(Recipe& recipe) {
  Choices pipeline(recipe.pipeline);
  const PipelineOptions options = ChoosePipelineOptions(pipeline);
  CaseMaker maker(options);
  maker.ChooseJob(Choices(recipe.job));
  maker.AddInput(Choices(recipe.input));
  for (Tape& step : recipe.steps) maker.AddStep(Choices(step));
  RandomCase made = maker.Finish(Choices(recipe.outputs));
  ChooseTrainingOptions(Choices(recipe.training), maker.meshes(), made);
  AddPipeline(pipeline, options, made);
  return made;
}

}  // namespace apcc
