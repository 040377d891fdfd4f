#include <gtest/gtest.h>

#include "heap.h"
#include "pippin/graph_builder.h"

namespace pippin {
namespace {

constexpr int64_t kChannels = 8;
constexpr int64_t kRows = 150;
constexpr int64_t kColumns = 131;
const Shape kShape = {1, kChannels, kRows, kColumns};

enum class Claim : uint8_t { none, pointwise, halo };

/// Squares each element, and adds the one above it unless the layer is to be pointwise.
CustomLayer layer_with(Claim claim) {
  CustomLayer layer{.pointwise = claim == Claim::pointwise};
  if (claim == Claim::halo) layer.halo = 1;
  layer.cpu = [claim](CustomLayer::Views inputs, CustomLayer::Views outputs, const LayerInfo&) {
    const Shape& shape = inputs[0].shape;
    const auto* x = static_cast<const float*>(inputs[0].data);
    auto* y = static_cast<float*>(outputs[0].data);
    for (int64_t i = 0; i < shape.elements(); ++i) {
      const bool has_above = claim != Claim::pointwise && i / shape[3] % shape[2] > 0;
      y[i] = x[i] * x[i] + (has_above ? x[i - shape[3]] : 0);
    }
  };
  return layer;
}

/// Between two convolutions that reverse the channels, and that want them innermost in memory.
Model model_with(Claim claim, const Options& options) {
  std::vector<float> reversal(kChannels * kChannels);
  for (int64_t c = 0; c < kChannels; ++c) reversal[c * kChannels + kChannels - 1 - c] = 1;
  GraphBuilder b;
  const Value weights =
      b.constant(Array::wrap(reversal.data(), DType::float32, {kChannels, kChannels, 1, 1}));
  const Value inner = b.conv(b.input("x", kShape), weights);
  b.output("y", b.conv(b.custom(layer_with(claim), {"mine", "Mine"}, {inner}).front(), weights));
  return b.build(options);
}

class CustomLayerTest : public testing::TestWithParam<Claim> {};

TEST_P(CustomLayerTest, IsRightBetweenConvolutionsAndAllocatesNothing) {
  const Array x = Array::empty(DType::float32, kShape);
  for (int64_t i = 0; i < kShape.elements(); ++i) x.as<float>()[i] = static_cast<float>(i % 97);
  const Features inputs = {{"x", x}};

  for (const std::optional<int64_t> budget :
       {std::optional<int64_t>(), std::optional(kSmallestBudget)}) {
    Session session =
        model_with(GetParam(),
                   {.compute_units = ComputeUnits::cpu, .memory_budget = budget, .threads = 2})
            .session();
    Features outputs;
    session.predict(inputs, outputs);
    const int64_t before = test::allocation_count();
    session.predict(inputs, outputs);
    EXPECT_EQ(test::allocation_count(), before);

    const auto* y = std::get<Array>(outputs.at("y")).as<float>();
    for (int64_t i = 0; i < kShape.elements(); ++i) {
      const bool has_above = GetParam() != Claim::pointwise && i / kColumns % kRows > 0;
      ASSERT_EQ(y[i], (i % 97) * (i % 97) + (has_above ? (i - kColumns) % 97 : 0)) << "at " << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Claims, CustomLayerTest,
                         testing::Values(Claim::none, Claim::pointwise, Claim::halo));

}  // namespace
}  // namespace pippin
