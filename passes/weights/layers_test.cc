#include "passes/weights/layers.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace apcc {
namespace {

using ::testing::ElementsAre;

TEST(NumberLayersTest, TakesTheElementsOfAList) {
  EXPECT_THAT(NumberLayers({{"gpt2.wte.weight"},
                            {"gpt2.h.0.ln_1.weight"},
                            {"gpt2.h.0.mlp.0.weight"},
                            {"gpt2.h.0.mlp.2.weight"},
                            {"gpt2.h.1.ln_1.weight"},
                            {"gpt2.ln_f.weight"},
                            {"gpt2.ln_f.bias"}}),
              ElementsAre(0, 1, 1, 1, 2, 3, 3));
}

TEST(NumberLayersTest, LooksIntoNestedLists) {
  EXPECT_THAT(NumberLayers({{"layer1.0.conv1.weight"},
                            {"layer1.0.conv2.weight"},
                            {"layer1.1.conv1.weight"},
                            {"layer2.0.conv1.weight"},
                            {"layer2.1.conv1.weight"}}),
              ElementsAre(0, 0, 1, 2, 3));
}

TEST(NumberLayersTest, TakesNumberedModules) {
  EXPECT_THAT(NumberLayers({{"mlp1.fc1.bias"}, {"mlp1.fc2.bias"}, {"mlp2.fc1.bias"}}),
              ElementsAre(0, 0, 1));
}

TEST(NumberLayersTest, BeginsALayerAtEachMatrixWithoutAModule) {
  EXPECT_THAT(NumberLayers({{"scale"}, {"w1", true}, {"b1"}, {"w2", true}, {"b2"}}),
              ElementsAre(0, 1, 1, 2, 2));
}

TEST(NumberLayersTest, CutsAModuleThatHoldsSeveralMatrices) {
  EXPECT_THAT(
      NumberLayers({{"net.b0"}, {"net.w1", true}, {"net.b1"}, {"net.w2", true}, {"net.b2"}}),
      ElementsAre(0, 0, 0, 1, 1));
  EXPECT_THAT(NumberLayers({{"w.0", true}, {"b.0"}, {"w.1", true}, {"b.1"}}),
              ElementsAre(0, 0, 1, 1));
}

}  // namespace
}  // namespace apcc
