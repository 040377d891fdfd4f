#include "passes/optimize.h"

#include <gmock/gmock.h>

#include "graph/evaluate.h"
#include "ops/build.h"
#include "support/conformance.h"

namespace pippin::test {
namespace {

using graph::ValueId;
using ops::Function;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// Checks that the passes keep the results, and gives the names of the ops that are left.
std::vector<std::string_view> optimized_ops(const graph::Graph& graph) {
  const graph::Graph optimized = passes::optimize(graph);
  const std::vector<graph::Tensor> inputs = random_inputs(graph);
  const std::vector<graph::Tensor> expected = graph::evaluate(graph, inputs);
  const std::vector<graph::Tensor> actual = graph::evaluate(optimized, inputs);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(is_close(actual[i], expected[i], 2e-5));
  std::vector<std::string_view> names;
  names.reserve(optimized.nodes.size());
  for (const graph::Node& node : optimized.nodes) names.push_back(node.op->name());
  return names;
}

class Optimize : public testing::Test {
 protected:
  ValueId conv(ValueId x) {
    return ops::conv(b, x, b.weights({4, 4, 3, 3}), b.weights({4}), std::vector<ops::Window>(2));
  }
  std::vector<std::string_view> ops_of(const std::vector<ValueId>& outputs) {
    return optimized_ops(std::move(b).with_outputs(outputs));
  }

  RandomBuilder b;
  ValueId x = b.floats({1, 4, 8, 8});
};

TEST_F(Optimize, AResidualBlockIsOneConvolutionThatNamesItsLayers) {
  b.begin_layer("pad");
  ValueId y = ops::pad(b, x, {0, 0, 1, 1}, {0, 0, 1, 1});
  b.begin_layer("conv");
  y = conv(y);
  b.begin_layer("norm");
  y = ops::add(b, ops::mul(b, y, b.weights({4, 1, 1})), b.weights({4, 1, 1}));
  b.begin_layer("sum");
  y = ops::call(b, Function::relu, {ops::add(b, x, y)});
  const graph::Graph graph = std::move(b).with_outputs({y});
  EXPECT_THAT(optimized_ops(graph), ElementsAre("conv"));
  EXPECT_THAT(passes::optimize(graph).nodes[0].layers, ElementsAre("pad", "conv", "norm", "sum"));
}

TEST_F(Optimize, AValueThatIsAlsoAnOutputIsNotFoldedAway) {
  const ValueId y = conv(x);
  EXPECT_THAT(ops_of({y, ops::call(b, Function::relu, {y})}), ElementsAre("conv", "pointwise"));
}

TEST_F(Optimize, AScaleAfterAnActivationStaysOutOfTheWeights) {
  const ValueId y = ops::mul(b, ops::call(b, Function::relu, {conv(x)}), b.weights({4, 1, 1}));
  EXPECT_THAT(ops_of({y}), ElementsAre("conv", "pointwise"));
}

TEST_F(Optimize, Relu6SpelledWithNegationsBecomesAClamp) {
  const ValueId negated = ops::mul(b, ops::call(b, Function::relu, {conv(x)}), -1.0);
  EXPECT_THAT(ops_of({ops::mul(b, ops::call(b, Function::max, {negated, -0.6}), -1.0)}),
              ElementsAre("conv"));
}

TEST_F(Optimize, ACropJoinsATransposedConvolution) {
  const ValueId y =
      ops::conv(b, x, b.weights({4, 2, 3, 3}), {}, std::vector<ops::Window>(2, {3, 2}), 1, true);
  EXPECT_THAT(ops_of({ops::slice(b, y, {{}, {}, {1, 17}, {2, 15}})}), ElementsAre("conv"));
}

TEST_F(Optimize, OnlyThePixelShuffleAmongLikeTransposesBecomesOne) {
  const auto shuffled = [&](const ops::Ints& order) {
    return ops::reshape(b, ops::transpose(b, ops::reshape(b, x, {1, 2, 2, 8, 8}), order),
                        {1, 1, 16, 16});
  };
  EXPECT_THAT(ops_of({shuffled({0, 3, 1, 4, 2}), shuffled({0, 3, 2, 4, 1})}),
              ElementsAre("shuffle", "reshape", "transpose", "reshape"));
}

TEST_F(Optimize, AGroupNormSpelledOutBecomesStatistics) {
  const ValueId grouped = ops::reshape(b, x, {1, 2, 2, 8, 8});
  const auto mean = [&](ValueId value) {
    return ops::reduce(b, ops::Reduce::Kind::mean, value, {2, 3, 4}, true);
  };
  const ValueId centred = ops::sub(b, grouped, mean(grouped));
  const ValueId deviation = ops::call(
      b, Function::sqrt, {ops::add(b, mean(ops::call(b, Function::pow, {centred, 2.0})), 1e-5)});
  EXPECT_THAT(ops_of({ops::reshape(b, ops::div(b, centred, deviation), {1, 4, 8, 8})}),
              testing::AllOf(Contains("moments"), Not(Contains("normalize"))));
}

TEST_F(Optimize, PointwiseNodesMergeUnlessThatWouldRepeatWork) {
  const ValueId small = ops::call(b, Function::exp, {b.floats({4, 1, 1})});
  const ValueId scaled = ops::mul(b, ops::call(b, Function::tanh, {x}), small);
  const ValueId y = ops::mul(b, scaled, ops::call(b, Function::softplus, {scaled}));
  EXPECT_THAT(ops_of({y}), ElementsAre("pointwise", "pointwise"));
}

TEST_F(Optimize, AConstantOfOneElementStillAddsItsAxes) {
  const ValueId y = ops::sub(b, x, b.weights({1, 1, 1, 1, 1}));
  EXPECT_THAT(ops_of({ops::div(b, y, 4.0)}), ElementsAre("pointwise"));
}

TEST(OptimizeRandom, NetworksKeepTheirResults) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    SCOPED_TRACE(seed);
    EXPECT_FALSE(optimized_ops(random_network(seed, 24, 10)).empty());
  }
}

}  // namespace
}  // namespace pippin::test
