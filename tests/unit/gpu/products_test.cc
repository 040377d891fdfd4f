#include <cmath>

#include "gpu/harness.h"
#include "gpu/schedule.h"
#include "ops/matmul.h"
#include "ops/shuffle.h"
#include "passes/optimize.h"

namespace pippin::test {
namespace {

using graph::Builder;
using graph::ValueId;
using ops::Function;
using ops::Window;

constexpr DType kHalf = DType::float16;
constexpr DType kFloat = DType::float32;

ValueId convolve(Builder& b, ValueId x, int64_t channels, const Window& window, int64_t groups = 1,
                 bool transposed = false) {
  const auto [dtype, shape] = b.type(x);
  const Shape weights = transposed ? Shape{shape[1], channels / groups, window.size, window.size}
                                   : Shape{channels, shape[1] / groups, window.size, window.size};
  const float scale = 2 / std::sqrt(static_cast<float>(weights.elements() / channels));
  const ValueId filters = seeded(b, dtype, weights, scale);
  return ops::conv(b, x, filters, seeded(b, dtype, {channels}), {window, window}, groups,
                   transposed);
}

size_t steps_of(const graph::Graph& graph) {
  return gpu::make_schedule(passes::optimize(graph), gpu_context().target(), Precision::full)
      .tasks.size();
}

struct ConvCase {
  const char* name;
  DType dtype;
  Shape input;
  int64_t channels;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
};

class Convolutions : public testing::TestWithParam<ConvCase> {};

// On a real GPU it is cheap to try many tilings, and the code of each older architecture.
std::vector<Variant> variants() {
  std::vector<Variant> result{{}};
  if (!on_cuda()) return result;
  for (const size_t rank : {1, 5, 37, 211, 503, 1009}) result.push_back({.tiling_rank = rank});
  for (const int architecture : {75, 80}) {
    if (architecture >= gpu_context().target().architecture) break;
    result.push_back({.tiling_rank = 97, .architecture = architecture});
  }
  return result;
}

TEST_P(Convolutions, AgreeWithTheReference) {
  const ConvCase& test = GetParam();
  Builder b;
  const ValueId x = b.input("x", {test.dtype, test.input});
  const ValueId y = convolve(b, x, test.channels, test.window, test.groups, test.transposed);
  for (const Variant& variant : variants()) EXPECT_TRUE(agrees(b, y, variant));
}

INSTANTIATE_TEST_SUITE_P(
    Gpu, Convolutions,
    testing::Values(ConvCase{"padded", kHalf, {2, 40, 19, 23}, 48, {3, 1, 1, 1, 1}},
                    ConvCase{"deep", kHalf, {1, 264, 7, 7}, 72, {3, 1, 1, 1, 1}},
                    ConvCase{"odd_channels", kFloat, {1, 7, 11, 9}, 13, {3, 1, 1, 2, 0}},
                    ConvCase{"stem", kHalf, {1, 3, 45, 37}, 16, {7, 2, 1, 3, 3}},
                    ConvCase{"few_out", kHalf, {1, 16, 90, 70}, 3, {5, 1, 1, 2, 2}},
                    ConvCase{"dilated", kFloat, {1, 8, 30, 33}, 8, {3, 2, 3, 3, 3}},
                    ConvCase{"patches", kHalf, {2, 3, 32, 48}, 24, {8, 8}},
                    ConvCase{"grouped", kHalf, {2, 32, 9, 9}, 16, {3, 1, 1, 1, 1}, 2},
                    ConvCase{"depthwise", kHalf, {2, 24, 13, 12}, 24, {3, 2, 1, 1, 1}, 24},
                    ConvCase{"transposed", kHalf, {1, 16, 9, 11}, 8, {3, 2, 1, 1, 0}, 1, true},
                    ConvCase{"spread", kFloat, {2, 8, 5, 6}, 10, {4, 3, 2, 4, -1}, 2, true},
                    ConvCase{"long_stride", kFloat, {1, 8, 2, 3}, 4, {2, 50}, 1, true},
                    ConvCase{"thin_transposed", kFloat, {1, 4, 5, 6}, 8, {3, 2, 1, 1, 1}, 4, true}),
    [](const auto& info) { return info.param.name; });

TEST(Products, NormsAndResidualsFuseOnBothSides) {
  for (const DType dtype : {kHalf, kFloat}) {
    Builder b;
    const auto normalized = [&](ValueId x) {
      return ops::call(b, Function::relu, {ops::normalize(b, x, {2, 3}, 1e-5)});
    };
    const ValueId x = ops::pad(b, b.input("x", {dtype, {2, 3, 21, 26}}), {0, 0, 4, 4}, {0, 0, 4, 4},
                               ops::Pad::Mode::reflect);
    const ValueId skip = normalized(convolve(b, x, 16, {3, 2, 1, 1, 1}));
    const ValueId sum = ops::add(b, ops::normalize(b, convolve(b, skip, 16, {3}), {2, 3}, 1e-5),
                                 ops::slice(b, skip, {{}, {}, {1, -1}, {1, -1}}));
    const ValueId y = normalized(convolve(b, sum, 8, {3, 2, 1, 1, 0}, 1, true));
    for (const Variant& variant : variants()) EXPECT_TRUE(agrees(b, y, variant));
  }
}

TEST(Products, AChainOfCopiedOperandsEndsInAPixelShuffle) {
  Builder b;
  const ValueId x = convolve(b, b.input("x", {kHalf, {1, 8, 20, 27}}), 96, {1});
  const ValueId inner = ops::call(b, Function::relu, {convolve(b, x, 96, {3, 1, 1, 1, 1})});
  ops::Shuffle shuffle;
  shuffle.block = 4;
  const ValueId y = b.add(shuffle, {convolve(b, ops::add(b, inner, x), 32, {1, 2})});
  for (const Variant& variant : variants()) EXPECT_TRUE(agrees(b, y, variant));
}

TEST(Products, FastPrecisionStaysWithinFloat16) {
  Builder b;
  const ValueId x = convolve(b, b.input("x", {kFloat, {1, 8, 12, 12}}), 16, {3});
  EXPECT_TRUE(agrees(b, convolve(b, x, 8, {3}), {.precision = Precision::fast}));
}

TEST(Products, Float32WeightsAreNotRoundedForFloat16Data) {
  Builder b;
  const ValueId x = b.input("x", {kHalf, {1, 8, 9, 9}});
  b.output("y", ops::conv(b, x, seeded(b, kFloat, {8, 8, 3, 3}), {}, {Window{}, Window{}}));
  const gpu::Fusion fusion(b.graph(), gpu_context().target(), Precision::full);
  EXPECT_FALSE(fusion.multiplies_halves(fusion.graph().nodes.back()));
}

TEST(Products, WeightsMayBeAnInput) {
  Builder b;
  const ValueId x = b.input("x", {kFloat, {1, 4, 7, 7}});
  const ValueId weights = b.input("w", {kFloat, {6, 4, 3, 3}});
  EXPECT_TRUE(agrees(b, ops::conv(b, x, weights, {}, {Window{}, Window{}})));
}

TEST(Products, AttentionHoldsNoScores) {
  for (const DType dtype : {kHalf, kFloat}) {
    Builder b;
    const ValueId queries = ops::transpose(b, b.input("q", {dtype, {70, 3, 24}}), {1, 0, 2});
    const ValueId keys = b.input("k", {dtype, {3, 301, 24}});
    const ValueId values = b.input("v", {dtype, {3, 301, dtype == kHalf ? 64 : 20}});
    // Whole blocks of keys are masked, the first among them.
    std::vector<double> mask(301);
    std::fill_n(mask.begin(), 140, -HUGE_VAL);
    const ValueId scores = ops::add(b, ops::mul(b, ops::matmul(b, queries, keys, false, true), 0.7),
                                    b.constant({dtype, {301}}, mask));
    b.output("y", ops::matmul(b, ops::softmax(b, scores, -1), values));
    for (size_t rank = 0; rank < (on_cuda() ? 3U : 1U); ++rank) {
      EXPECT_TRUE(agrees(b.graph(), {.tiling_rank = rank}));
    }
    if (on_cuda()) {
      EXPECT_TRUE(agrees(b.graph(), {.architecture = 80}));
    }
    EXPECT_EQ(steps_of(b.graph()), 1);
  }
}

TEST(Products, ProjectionsOfOneValueAreOneProduct) {
  Builder b;
  const ValueId x = b.input("x", {kHalf, {20, 32}});
  const ValueId plain = ops::linear(b, x, seeded(b, kHalf, {24, 32}), {});
  const ValueId biased = ops::linear(b, x, seeded(b, kHalf, {48, 32}), seeded(b, kHalf, {48}));
  b.output("y",
           ops::add(b, ops::reshape(b, plain, {20, 1, 24}), ops::reshape(b, biased, {20, 2, 24})));
  EXPECT_TRUE(agrees(b.graph()));
  EXPECT_EQ(steps_of(b.graph()), 2);
}

TEST(Products, ABiasMeetsWeightsThatAreAnInput) {
  Builder b;
  const ValueId x = b.input("x", {kHalf, {300, 40}});
  const ValueId y =
      b.add(ops::MatMul{}, {x, b.input("w", {kHalf, {40, 256}}), seeded(b, kHalf, {256})});
  for (const Variant& variant : variants()) EXPECT_TRUE(agrees(b, y, variant));
}

struct MatrixCase {
  const char* name;
  DType dtype;
  Shape left;
  Shape right;
  bool constant;
  bool transpose_left = false;
  bool transpose_right = false;
};

class Matrices : public testing::TestWithParam<MatrixCase> {};

TEST_P(Matrices, AgreeWithTheReference) {
  const MatrixCase& test = GetParam();
  Builder b;
  const ValueId left = b.input("a", {test.dtype, test.left});
  const ValueId right =
      test.constant ? seeded(b, test.dtype, test.right) : b.input("b", {test.dtype, test.right});
  const ValueId y = ops::matmul(b, left, right, test.transpose_left, test.transpose_right);
  for (const Variant& variant : variants()) EXPECT_TRUE(agrees(b, y, variant));
}

INSTANTIATE_TEST_SUITE_P(
    Gpu, Matrices,
    testing::Values(MatrixCase{"deep", kHalf, {2, 37, 1048}, {72, 1048}, true, false, true},
                    MatrixCase{"vector", kFloat, {1, 300}, {300, 21}, true},
                    MatrixCase{"rows", kHalf, {2, 2, 512}, {2, 40, 512}, false, false, true},
                    MatrixCase{"batched_weights", kFloat, {3, 1, 15, 6}, {2, 6, 7}, true},
                    MatrixCase{"batched", kHalf, {3, 70, 64}, {3, 64, 40}, false},
                    MatrixCase{"deep_batched", kHalf, {2, 50, 1000}, {2, 1000, 133}, false},
                    MatrixCase{"wide", kHalf, {20, 130, 48}, {20, 48, 192}, false},
                    MatrixCase{"scores", kHalf, {2, 33, 16}, {2, 33, 16}, false, false, true},
                    MatrixCase{"odd", kFloat, {2, 1, 9, 11}, {3, 9, 5}, false, true}),
    [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace pippin::test
