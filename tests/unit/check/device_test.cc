// Faults planted in a device's plans, which no model file can bring about.

#include <gmock/gmock.h>

#include "check/graph_check.h"
#include "ops/build.h"
#include "ops/pointwise.h"
#include "support/tensors.h"

namespace pippin::checking {
namespace {

using graph::Graph;
using testing::HasSubstr;

const graph::Type kType{DType::float32, {2, 3, 8, 8}};

Graph four_layers() {
  graph::Builder b;
  graph::ValueId x = b.input("x", kType);
  for (const char* layer : {"a", "b", "c", "d"}) {
    b.begin_layer(layer);
    x = ops::call(b, ops::Function::mul_add, {x, 1.5, 0.25});
  }
  b.output("y", x);
  return std::move(b).finish();
}

graph::Node* node_of(Graph& graph, const std::string& layer) {
  const auto node = std::ranges::find(graph.nodes, std::vector{layer}, &graph::Node::layers);
  return node == graph.nodes.end() ? nullptr : &*node;
}

/// Makes the layer clip where it should multiply and add.
void spoil(Graph& graph, const std::string& layer) {
  graph::Node* node = node_of(graph, layer);
  if (!node) return;
  auto op = std::make_shared<ops::Pointwise>(*node->as<ops::Pointwise>());
  op->terms.back().function = ops::Function::clip;
  node->op = op;
}

std::vector<Finding> findings_with(const std::function<void(Graph&)>& plant) {
  const Target target{"planted",
                      {.compute_units = ComputeUnits::cpu},
                      [&](Graph graph, const Options& options, graph::WeightStore& weights) {
                        plant(graph);
                        return plan::compile(std::move(graph), options, weights);
                      }};
  std::mt19937 random(1);
  Report report;
  check_graph(four_layers(), std::array{test::random_tensor(kType, random)}, {&target, 1}, report);
  return report.findings;
}

TEST(CheckDevice, PassesASoundOne) {
  EXPECT_TRUE(findings_with([](Graph&) {}).empty());
}

TEST(CheckDevice, NamesEachWrongLayerOfAFusedStepAndNoOther) {
  const std::vector<Finding> findings = findings_with([](Graph& graph) {
    spoil(graph, "b");
    spoil(graph, "d");
  });
  ASSERT_EQ(findings.size(), 2);
  EXPECT_EQ(findings[0].layer, "b");
  EXPECT_EQ(findings[0].device, "planted");
  EXPECT_EQ(findings[0].fault, Fault::mismatch);
  EXPECT_EQ(findings[1].layer, "d");
}

TEST(CheckDevice, NamesALayerThatIsWrongOnlyWhenFused) {
  const std::vector<Finding> findings = findings_with([](Graph& graph) {
    if (node_of(graph, "b")) spoil(graph, "c");
  });
  ASSERT_EQ(findings.size(), 1);
  EXPECT_EQ(findings[0].layer, "c");
  EXPECT_THAT(findings[0].message, HasSubstr("Alone it is right"));
}

}  // namespace
}  // namespace pippin::checking
