#include "compiler/import/model_file.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/absl_check.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "google/protobuf/text_format.h"
#include "gtest/gtest.h"
#include "onnx/onnx_pb.h"
#include "support/file.h"
#include "support/status_is.h"

namespace apcc {
namespace {

namespace fs = std::filesystem;
using absl::StatusCode;
using absl_testing::IsOk;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

template <typename Message>
void AddMetadata(Message& message, std::string_view key, std::string_view value) {
  onnx::StringStringEntryProto& entry = *message.add_metadata_props();
  entry.set_key(key);
  entry.set_value(value);
}

class ModelFileTest : public testing::Test {
 protected:
  void SetUp() override {
    folder_ = fs::path(testing::TempDir()) /
              testing::UnitTest::GetInstance()->current_test_info()->name() / "model";
    fs::create_directories(folder_);
    onnx_.set_ir_version(10);
    onnx_.add_opset_import()->set_version(20);
    AddToGraph("output { name: 'y' }");
  }

  std::string Write(std::string_view name, std::string_view bytes) {
    std::ofstream(folder_ / name, std::ios::binary) << bytes;
    return folder_ / name;
  }
  void AddToGraph(std::string_view text) {
    ABSL_CHECK(google::protobuf::TextFormat::MergeFromString(text, onnx_.mutable_graph()));
  }
  absl::StatusOr<ImportedModel> Read() {
    return ReadModel(Write("m.onnx", onnx_.SerializeAsString()));
  }

  void AddExternal(std::string_view location, int offset) {
    onnx_.mutable_graph()->clear_initializer();
    AddToGraph(absl::StrCat("initializer { name: 'w' data_type: 1 dims: 2 data_location: EXTERNAL ",
                            "external_data { key: 'location' value: '", location, "' } ",
                            "external_data { key: 'offset' value: '", offset, "' } }"));
  }

  // As PyTorch's exporter records them.
  void AddWeight(std::string_view name, std::string_view kind) {
    AddToGraph(absl::StrCat("initializer { name: '", name, "' data_type: 1 float_data: 1 }"));
    onnx::ValueInfoProto& value = *onnx_.mutable_graph()->add_value_info();
    value.set_name(name);
    AddMetadata(value, "pkg.torch.export.graph_signature.InputSpec.kind", kind);
  }
  void SetSignature(std::string_view text) {
    AddMetadata(*onnx_.mutable_graph(), "pkg.torch.export.ExportedProgram.graph_signature", text);
  }
  void AddCall(std::string_view module, std::string_view input, std::string_view function,
               std::string_view arguments) {
    onnx::NodeProto& node = *onnx_.mutable_graph()->add_node();
    node.set_name(function);
    node.set_op_type("Identity");
    node.add_input(input);
    AddMetadata(node, "pkg.torch.onnx.name_scopes", absl::StrCat("['', '", module, "', 'call']"));
    AddMetadata(node, "pkg.torch.onnx.fx_node",
                absl::StrCat("%call : [num_users=1] = call_function[target=torch.ops.aten.",
                             function, ".default](args = (", arguments, "), kwargs = {})"));
    AddMetadata(node, "pkg.torch.onnx.stack_trace", "File \"/home/someone/model.py\"");
  }
  // The signature has wte.weight too, but the file has only head.weight.
  void AddHeadOnly() {
    SetSignature(
        "\n# inputs\np_wte_weight: PARAMETER target='wte.weight'\n"
        "p_head_weight: PARAMETER target='head.weight'\nx: USER_INPUT\n");
    AddWeight("head.weight", "PARAMETER");
    AddCall("head", "head.weight", "linear", "%x, %p_head_weight");
  }

  fs::path folder_;
  onnx::ModelProto onnx_;
};

std::vector<float> FloatsAt(const proto::FileRange& range, size_t count) {
  const std::string bytes = *ReadFile(range.path());
  EXPECT_EQ(range.file_bytes(), bytes.size());
  EXPECT_TRUE(fs::path(range.path()).is_absolute());
  std::vector<float> values(count);
  std::memcpy(values.data(), bytes.data() + range.offset(), count * sizeof(float));
  return values;
}

TEST_F(ModelFileTest, WeightsStayInTheOnnxFile) {
  AddToGraph(R"pb(
    initializer { name: "raw" data_type: 1 dims: 2 raw_data: "\0\0\200?\0\0\0@" }
    initializer {
      name: "packed"
      data_type: 1
      dims: 3
      float_data: [ 3, 4, 5 ]
    }
    initializer {
      name: "varints"
      data_type: 10
      dims: 2
      int32_data: [ 0x3c00, 0x4000 ]
    })pb");
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  const auto& parameters = model->program.parameters();
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_THAT(FloatsAt(parameters[0].source().file(), 2), ElementsAre(1, 2));
  EXPECT_THAT(FloatsAt(parameters[1].source().file(), 3), ElementsAre(3, 4, 5));
  EXPECT_EQ(parameters[2].source().values().raw(), std::string("\0\x3c\0\x40", 4));
  EXPECT_THAT(model->notes, ElementsAre(HasSubstr("float initializers")));
}

TEST_F(ModelFileTest, ExternalDataIsLocatedAndChecked) {
  Write("m.data", std::string("skip\0\0\200?\0\0\0@", 12));
  Write("../outside.data", "12345678");
  fs::create_symlink(folder_ / "../outside.data", folder_ / "link.data");

  AddExternal("m.data", 4);
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  EXPECT_THAT(FloatsAt(model->program.parameters(0).source().file(), 2), ElementsAre(1, 2));

  AddExternal("m.data", 5);
  EXPECT_THAT(Read(), StatusIs(StatusCode::kInvalidArgument, HasSubstr("truncated")));
  AddExternal("gone.data", 0);
  EXPECT_THAT(Read(), StatusIs(StatusCode::kNotFound,
                               AllOf(HasSubstr("initializer 'w'"), HasSubstr("gone.data"))));
  for (const char* location : {"../outside.data", "link.data"}) {
    AddExternal(location, 0);
    EXPECT_THAT(Read(), StatusIs(StatusCode::kPermissionDenied, HasSubstr("outside the model's")));
  }
}

TEST_F(ModelFileTest, SettingsAreConstantsAndInitializedInputsAreNotInputs) {
  AddToGraph(R"pb(
    initializer { name: "w" data_type: 1 float_data: 1 }
    initializer { name: "ratio" data_type: 1 float_data: 0 }
    initializer { name: "ids" data_type: 7 int64_data: -1 }
    input { name: "w" }
    input {
      name: "x"
      type {
        tensor_type {
          elem_type: 1
          shape {
            dim { dim_param: "batch" }
            dim { dim_value: 3 }
            dim {}
          }
        }
      }
    }
    node {
      op_type: "CastLike"
      input: [ "ratio", "w" ]
      output: "p"
    }
    node {
      name: "/layers/layers.0/drop/Dropout"
      op_type: "Dropout"
      input: [ "w", "p" ]
      output: "y"
    }
    node { op_type: "Gelu" domain: "com.microsoft" })pb");
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  const proto::Program& program = model->program;
  ASSERT_EQ(program.parameters_size(), 1);
  EXPECT_EQ(program.parameters(0).name(), "w");
  EXPECT_EQ(program.constants_size(), 2);
  ASSERT_EQ(program.inputs_size(), 1);
  EXPECT_THAT(program.inputs(0).shape(), ElementsAre("batch", "3", "x_2"));
  EXPECT_EQ(program.nodes(1).module(), "layers.0.drop");
  EXPECT_EQ(program.nodes(2).op(), "com.microsoft::Gelu");
}

TEST_F(ModelFileTest, MetadataTellsRoles) {
  AddWeight("w", "PARAMETER");
  AddWeight("inv_freq", "BUFFER");
  AddWeight("c", "CONSTANT_TENSOR");
  AddToGraph(R"pb(
    input {
      name: "weightless"
      type {
        tensor_type {
          elem_type: 1
          shape { dim { dim_value: 3 } }
        }
      }
      metadata_props { key: "pkg.torch.export.graph_signature.InputSpec.kind" value: "PARAMETER" }
    })pb");
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  const auto& parameters = model->program.parameters();
  ASSERT_EQ(parameters.size(), 3);
  EXPECT_FALSE(parameters[0].buffer());
  EXPECT_TRUE(parameters[1].buffer());
  EXPECT_EQ(parameters[2].name(), "weightless");
  EXPECT_FALSE(parameters[2].has_source());
  EXPECT_EQ(model->program.constants_size(), 1);
  EXPECT_THAT(model->notes, IsEmpty());
}

TEST_F(ModelFileTest, RestoresATieThatTheTracedCallShows) {
  AddHeadOnly();
  AddCall("wte", "head.weight", "embedding", "%p_head_weight, %x");
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  EXPECT_THAT(model->program.parameters(0).aliases(), ElementsAre("wte.weight"));
  EXPECT_EQ(model->training_obstacle, "");
  EXPECT_EQ(model->program.nodes(1).module(), "wte");
  EXPECT_THAT(model->program.SerializeAsString(), Not(HasSubstr("someone")));
}

TEST_F(ModelFileTest, MergedParametersAreNoTie) {
  AddHeadOnly();
  AddCall("wte", "head.weight", "embedding", "%p_wte_weight, %x");
  const auto model = Read();
  ASSERT_THAT(model, IsOk());
  EXPECT_THAT(model->program.parameters(0).aliases(), IsEmpty());
  EXPECT_THAT(model->training_obstacle,
              AllOf(HasSubstr("m.onnx"), HasSubstr("'wte.weight'"), HasSubstr("optimize=False")));
}

TEST_F(ModelFileTest, AnUnreadParameterIsHarmlessOnlyInARawExport) {
  AddHeadOnly();
  EXPECT_THAT(Read()->training_obstacle, HasSubstr("'wte.weight'"));
  AddToGraph("node { op_type: 'Constant' }");
  EXPECT_EQ(Read()->training_obstacle, "");
  EXPECT_THAT(Read()->notes, ElementsAre(HasSubstr("'wte.weight'")));
}

TEST_F(ModelFileTest, NamesWhatElseTheExporterLost) {
  SetSignature("p_w: PARAMETER target='w'\nadd: BUFFER_MUTATION target='average'\n");
  AddWeight("w", "PARAMETER");
  AddMetadata(*onnx_.mutable_graph()->add_value_info(), "pkg.onnxscript.optimizer.folded_from",
              "['val_1', 'w']");
  AddCall("", "w", "embedding", "%p_w, %x, 0");
  AddCall("", "w", "cross_entropy_loss", "%p_w, %x, None, 1, -100, 0.1");
  AddCall("", "w", "scaled_dot_product_attention", "%p_w, %k, %v, None, 0.1");
  EXPECT_THAT(Read()->training_obstacle,
              AllOf(HasSubstr("parameters 'w'"), HasSubstr("'average'"), HasSubstr("padding_idx"),
                    HasSubstr("label_smoothing"), HasSubstr("attention dropout")));
}

TEST_F(ModelFileTest, RestoredAndHarmlessCallsAreNoObstacle) {
  SetSignature("p_w: PARAMETER target='w'\n");
  AddWeight("w", "PARAMETER");
  AddCall("", "w", "detach", "%p_w,");
  AddCall("", "w", "embedding", "%p_w, %x, -1");
  AddCall("", "w", "scaled_dot_product_attention", "%p_w, %k, %v, None, 0.0, True");
  EXPECT_EQ(Read()->program.nodes(0).op(), "StopGradient");
  EXPECT_EQ(Read()->training_obstacle, "");
}

TEST_F(ModelFileTest, NotesAnInputThatTracingLost) {
  SetSignature("ids: USER_INPUT\n");
  AddToGraph("input { name: 'ids' type { tensor_type { elem_type: 7 shape {} } } }");
  EXPECT_THAT(Read()->notes, ElementsAre(HasSubstr("nothing reads the input 'ids'")));
  AddCall("", "ids", "view", "%ids, [-1]");
  EXPECT_THAT(Read()->notes, IsEmpty());
}

TEST_F(ModelFileTest, NoticesWhatTheTorchScriptExporterMerged) {
  onnx_.set_producer_name("pytorch");
  AddToGraph(R"pb(
    initializer { name: "ln_1.bias" data_type: 1 float_data: 0 }
    initializer { name: "onnx::MatMul_7" data_type: 1 float_data: 0 }
    node { name: "Identity_3" op_type: "Identity" input: "ln_1.bias" output: "ln_2.bias" })pb");
  EXPECT_THAT(Read()->training_obstacle, HasSubstr("'ln_2.bias', 'onnx::MatMul_7'"));
}

TEST_F(ModelFileTest, RefusesBadTensors) {
  AddToGraph("initializer { name: 'w' data_type: 1 dims: 2 float_data: 1 }");
  EXPECT_THAT(Read(), StatusIs(StatusCode::kInvalidArgument, HasSubstr("takes 8 bytes")));
  onnx_.mutable_graph()->mutable_initializer(0)->add_dims(int64_t{1} << 62);
  EXPECT_THAT(Read(), StatusIs(StatusCode::kInvalidArgument, HasSubstr("too large")));
  onnx_.mutable_graph()->mutable_initializer(0)->set_data_type(onnx::TensorProto::COMPLEX64);
  EXPECT_THAT(Read(), StatusIs(StatusCode::kUnimplemented, HasSubstr("COMPLEX64")));
}

TEST_F(ModelFileTest, RefusesEveryTruncationAndOtherFiles) {
  AddToGraph("initializer { name: 'w' data_type: 1 dims: 2 float_data: [1, 2] }");
  const std::string bytes = onnx_.SerializeAsString();
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_THAT(ReadModel(Write("cut.onnx", bytes.substr(0, size))),
                StatusIs(StatusCode::kInvalidArgument, HasSubstr("cut.onnx")));
  }
  EXPECT_THAT(ReadModel(Write("a.txt", "Dear reader")),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("a.txt")));
  EXPECT_THAT(ReadModel(Write("a.json", "{}")),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("with outputs")));
  EXPECT_THAT(ReadModel(folder_ / "absent.onnx"),
              StatusIs(StatusCode::kNotFound, HasSubstr("absent.onnx")));
}

TEST_F(ModelFileTest, ReadsAProgramInEachEncoding) {
  Write("w.bin", std::string("\0\0\200?", 4));
  const auto model = ReadModel(Write("p.textproto", R"pb(
    parameters {
      name: "w"
      type: F32
      source { file { path: "w.bin" } }
    }
    nodes { op: "Neg" inputs: "w" outputs: "y" }
    outputs: "y")pb"));
  ASSERT_THAT(model, IsOk());
  EXPECT_THAT(FloatsAt(model->program.parameters(0).source().file(), 1), ElementsAre(1));
  EXPECT_THAT(ReadModel(Write("p.pb", model->program.SerializeAsString())), IsOk());
  EXPECT_THAT(ReadModel(Write("p.json", R"({"formatVersion": 1, "outputs": ["y"]})")), IsOk());
  EXPECT_THAT(ReadModel(Write("new.textproto", "format_version: 2 outputs: 'y'")),
              StatusIs(StatusCode::kInvalidArgument, HasSubstr("version 2")));
}

}  // namespace
}  // namespace apcc
