#include "compiler/profile/module_tree.h"

#include "gtest/gtest.h"

namespace apcc::profile {
namespace {

TEST(ModuleTree, CountsATiedParameterOnceInWhatHoldsBothItsModules) {
  ModuleTree tree;
  const int embedding = tree.Add("body.embedding");
  const int head = tree.Add("head");
  tree.AddParameter({"head.weight", 10}, {"head.weight", "body.embedding.weight"}, {});
  tree.AddUp();
  for (const int module : {embedding, tree[embedding].parent, head, ModuleTree::kRoot}) {
    EXPECT_EQ(tree[module].parameter_count, 10);
  }
  tree.Ignore(head);
  tree.AddUp();
  EXPECT_EQ(tree[ModuleTree::kRoot].parameter_count, 10);
  tree.Ignore(tree[embedding].parent);
  tree.AddUp();
  EXPECT_EQ(tree[ModuleTree::kRoot].parameter_count, 0);
}

TEST(ModuleTree, GivesARenamedParameterToItsReader) {
  ModuleTree tree;
  const int layer = tree.Add("fc");
  tree.AddParameter({"onnx::MatMul_7", 6}, {"onnx::MatMul_7"}, {layer});
  tree.AddUp();
  EXPECT_EQ(tree[layer].parameter_count, 6);
}

TEST(ModuleTree, TakesPathsOfAnyForm) {
  ModuleTree tree;
  std::string deep = "a";
  for (int i = 0; i < 10000; ++i) deep += ".a";
  for (const std::string& path : {std::string("."), std::string(".a..b."), deep}) {
    EXPECT_EQ(tree[tree.Add(path)].path, path);
  }
  EXPECT_LT(tree.size(), 100);
}

}  // namespace
}  // namespace apcc::profile
