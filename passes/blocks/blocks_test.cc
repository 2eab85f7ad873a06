#include "passes/blocks/blocks.h"

#include <functional>
#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;
using Kind = LayerNode::Kind;

class BlocksTest : public testing::Test {
 protected:
  int Last() const { return static_cast<int>(nodes_.size()) - 1; }

  // A product of the last node, and its activation.
  void Layer(const std::string& module, uint64_t shape = 0, int weight = -1) {
    Add({Kind::kProduct, module, {}, 4, shape, weight});
    Add({Kind::kNonlinear, module, {}, 4});
  }

  void Residual(const std::string& module, const std::function<void()>& branch) {
    const int input = Last();
    branch();
    Add({Kind::kLinear, module, {input}, 4});
  }

  Blocks Find() const { return FindBlocks(LayerGraph(nodes_)); }

  std::vector<std::string> Names() const {
    std::vector<std::string> names;
    for (const LayerBlock& block : Find().blocks) names.push_back(block.name);
    return names;
  }

  std::vector<LayerNode> nodes_ = {{Kind::kLinear, "embedding", {}, 4}};

 private:
  void Add(LayerNode node) {
    node.operands.push_back(Last());
    nodes_.push_back(std::move(node));
  }
};

TEST_F(BlocksTest, SublayersThatDifferAreOneBlock) {
  for (const std::string block : {"encoder.block.0", "encoder.block.1"}) {
    for (const char* part : {"0.attention.q", "0.attention.o", "1.dense.wi", "1.dense.wo"}) {
      Layer(block + ".layer." + part);
    }
  }
  Layer("head");
  EXPECT_THAT(Find().blocks, ElementsAre(LayerBlock{"encoder.block.0", 1, 9},
                                         LayerBlock{"encoder.block.1", 9, 17}));
}

TEST_F(BlocksTest, AStageGivesWayToItsBlocks) {
  Layer("conv1");
  for (const std::string block : {"layer1.0", "layer1.1", "layer2.0", "layer2.1"}) {
    Layer(block + ".conv1");
    Layer(block + ".conv2");
  }
  EXPECT_THAT(Names(), ElementsAre("layer1.0", "layer1.1", "layer2.0", "layer2.1"));
}

TEST_F(BlocksTest, ASequenceOfSingleLayersIsOneBlock) {
  for (const char* layer : {"mlp1.0", "mlp1.2", "mlp2.0", "mlp2.2"}) Layer(layer);
  EXPECT_THAT(Names(), ElementsAre("mlp1", "mlp2"));
}

TEST_F(BlocksTest, ExpertsAreNoBlocks) {
  for (const std::string block : {"layers.0", "layers.1"}) {
    const int input = Last();
    for (const char* expert : {".experts.0", ".experts.1"}) {
      Layer(block + expert + ".up");
      nodes_[Last() - 1].operands = {input};
      Layer(block + expert + ".down");
    }
  }
  EXPECT_THAT(Names(), ElementsAre("layers.0", "layers.1"));
}

TEST_F(BlocksTest, EachCallOfASharedModuleIsABlock) {
  for (int call = 0; call < 2; ++call) {
    Residual("layers.0", [&] {
      Layer("layers.0.up", 0, /*weight=*/7);
      Layer("layers.0.down", 0, /*weight=*/8);
    });
  }
  EXPECT_THAT(Find().blocks,
              ElementsAre(LayerBlock{"layers.0", 1, 6}, LayerBlock{"layers.0", 6, 11}));
}

TEST_F(BlocksTest, RepetitionIsCutOnTheResidualStream) {
  // The stem looks like a block's second half.
  Layer("", 2);
  for (int block = 0; block < 3; ++block) {
    Residual("", [&] {
      Layer("", 1);
      Layer("", 2);
    });
  }
  Layer("", 3);
  EXPECT_EQ(Find().source, Blocks::Source::kRepetition);
  EXPECT_THAT(Find().blocks,
              ElementsAre(LayerBlock{"", 3, 8}, LayerBlock{"", 8, 13}, LayerBlock{"", 13, 18}));
}

TEST_F(BlocksTest, EqualLayersUnderOneSkipAreOneBlock) {
  for (int block = 0; block < 2; ++block) {
    Residual("", [&] {
      Layer("");
      Layer("");
    });
  }
  EXPECT_THAT(Find().blocks, ElementsAre(LayerBlock{"", 1, 6}, LayerBlock{"", 6, 11}));
}

TEST_F(BlocksTest, AnEncoderAndADecoderHaveTheirOwnPeriods) {
  for (const uint64_t shape : {1, 2, 1, 2, 1, 2, 1, 3, 4, 1, 3, 4}) Layer("", shape);
  EXPECT_THAT(Find().blocks,
              ElementsAre(LayerBlock{"", 1, 5}, LayerBlock{"", 5, 9}, LayerBlock{"", 9, 13},
                          LayerBlock{"", 13, 19}, LayerBlock{"", 19, 25}));
}

TEST_F(BlocksTest, WithoutRepetitionEachProductStandsAlone) {
  for (const uint64_t shape : {1, 2}) Layer("", shape);
  EXPECT_EQ(Find().source, Blocks::Source::kProducts);
  EXPECT_THAT(Find().blocks, ElementsAre(LayerBlock{"", 1, 3}, LayerBlock{"", 3, 5}));
}

}  // namespace
}  // namespace apcc
