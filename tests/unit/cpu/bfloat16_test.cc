#include <gmock/gmock.h>

#include <cmath>

#include "cpu/simd/multiply.h"
#include "ops/build.h"
#include "support/conformance.h"

namespace pippin::test {
namespace {

using testing::HasSubstr;

Options fast(int threads = 2) {
  Options options = on_cpu(threads);
  options.precision = Precision::fast;
  return options;
}

graph::Graph product(int64_t rows, int64_t depth, int64_t columns) {
  RandomBuilder b;
  const graph::ValueId y = ops::matmul(b, b.floats({rows, depth}), b.weights({depth, columns}));
  return std::move(b).with_outputs({y});
}

std::string plan_text(const graph::Graph& graph, const Options& options) {
  graph::WeightStore store;
  return plan::compile(graph, options, store)->plan().to_string();
}

// Each factor is off by up to 2^-9.
constexpr double kTolerance = 1e-2;

TEST(Bfloat16, ProductsMatchTheReferenceOnEveryInstructionSet) {
  const Bfloat16Choice products(true);
  for_each_instruction_set([](const std::string& name) {
    for (const Family& family : conformance_families()) {
      const std::string_view kind = family.name;
      if (kind != "matmul" && kind != "any_conv" && kind != "narrow_conv" && kind != "dilated_conv")
        continue;
      for (unsigned seed = 0; seed < 60; ++seed) {
        ASSERT_TRUE(matches_reference(family.make(seed), fast(), kTolerance)) << name << seed;
      }
    }
    EXPECT_TRUE(matches_reference(product(700, 1001, 70), fast(), kTolerance)) << name;
  });
}

TEST(Bfloat16, OnlyFastPrecisionUsesIt) {
  const Bfloat16Choice products(true);
  EXPECT_EQ(plan_text(product(30, 64, 64), fast()).find("in bfloat16") != std::string::npos,
            cpu::simd::multiplies_pairs());
  EXPECT_THAT(plan_text(product(30, 500, 500), on_cpu()), testing::Not(HasSubstr("bfloat16")));
}

TEST(Bfloat16, LargeWeightsAreRoundedAlsoWithoutTheInstruction) {
  const Bfloat16Choice products(false);
  for (const int64_t rows : {1, 9}) {
    EXPECT_THAT(plan_text(product(rows, 403, 411), fast()), HasSubstr("bfloat16 weights"));
    EXPECT_TRUE(matches_reference(product(rows, 403, 411), fast(), kTolerance));
  }
}

TEST(Bfloat16, NanAndInfinityStay) {
  const Bfloat16Choice products(true);
  const graph::Graph graph = product(3, 33, 16);
  const std::vector<graph::Tensor> inputs = random_inputs(graph);
  inputs[0].floats()[32] = std::bit_cast<float>(0x7FFFFFFF);
  inputs[0].floats()[33] = INFINITY;
  graph::WeightStore store;
  const auto program = plan::compile(graph, fast(), store);
  const graph::Tensor y = run(*program->make_executor(), graph, inputs).front();
  EXPECT_TRUE(std::isnan(y.get(0)));
  EXPECT_TRUE(std::isinf(y.get(16)));
  EXPECT_TRUE(std::isfinite(y.get(32)));
}

}  // namespace
}  // namespace pippin::test
