#include "plan/placement.h"

#include <gmock/gmock.h>

#include "gpu/harness.h"
#include "pippin/error.h"

namespace pippin::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr Device kCpu = Device::cpu;
constexpr Device kGpu = Device::gpu;

std::vector<Device> placed(const std::vector<double>& cpu, double crossing,
                           std::vector<plan::Constraint> constraints = {}) {
  constraints.resize(cpu.size());
  return plan::place(constraints, {cpu, std::vector(cpu.size(), 2.0), std::vector(cpu.size(), 0.0),
                                   std::vector(cpu.size() + 1, crossing)});
}

TEST(Placement, AGainMustPayForItsCopies) {
  EXPECT_THAT(placed({1, 9, 1}, 4), ElementsAre(kCpu, kCpu, kCpu));
  EXPECT_THAT(placed({1, 9, 1}, 3), ElementsAre(kCpu, kGpu, kCpu));
}

TEST(Placement, ASlowerLayerStaysBetweenFasterOnes) {
  EXPECT_THAT(placed({9, 1, 9}, 3), ElementsAre(kGpu, kGpu, kGpu));
}

TEST(Placement, ConstraintsHold) {
  EXPECT_THAT(placed({90, 90, 90}, 3, {{}, {kCpu}}), ElementsAre(kGpu, kCpu, kGpu));
  EXPECT_THAT(placed({1, 1, 1}, 3, {{}, {kGpu}}), ElementsAre(kCpu, kGpu, kCpu));
}

// Three layers; the last also reads the first, which is an output too.
graph::Graph three_layers() {
  RandomBuilder b;
  const graph::ValueId x = b.floats({4, 16});
  b.begin_layer("first");
  const graph::ValueId first = ops::softmax(b, x, 1);
  b.begin_layer("second");
  const graph::ValueId second = ops::matmul(b, first, b.weights({16, 16}));
  b.begin_layer("third");
  const graph::ValueId third = ops::normalize(b, ops::mul(b, first, second), {1}, 1e-3);
  return std::move(b).with_outputs({third, first, x});
}

Plan plan_of(const Options& options) {
  graph::WeightStore weights;
  return plan::compile(three_layers(), options, weights)->plan();
}

TEST(Placement, APinCutsTheGraphAndIsGivenAsTheReason) {
  Options options = on_gpu();
  options.pins["second"] = ComputeUnits::cpu;
  EXPECT_TRUE(matches_reference(three_layers(), options));
  for (const Step& step : plan_of(options).steps) {
    if (step.layers.empty()) continue;
    const bool pinned = std::ranges::count(step.layers, "second") > 0;
    EXPECT_EQ(step.device, pinned ? kCpu : kGpu);
    EXPECT_THAT(step.reason, HasSubstr(pinned ? "'second' is pinned" : "compute_units is gpu"));
  }
}

TEST(Placement, ATinyGraphStaysOnTheCpuAndSaysWhy) {
  const Plan plan = plan_of({.gpu = gpu_id()});
  EXPECT_EQ(plan.gpu, "");
  EXPECT_THAT(plan.steps[0].reason, HasSubstr("copies"));
}

TEST(Placement, TheBudgetCoversTheGpusMemory) {
  Options options = on_gpu();
  const Plan plan = plan_of(options);
  EXPECT_GT(plan.gpu_bytes, 16 * 16 * 4);
  options.memory_budget = plan.peak_bytes;
  EXPECT_EQ(plan_of(options).peak_bytes, plan.peak_bytes);
  options.memory_budget = plan.peak_bytes - 1;
  EXPECT_THAT([&] { plan_of(options); },
              ThrowsMessage<MemoryError>(HasSubstr(std::to_string(plan.peak_bytes) + " bytes")));
}

}  // namespace
}  // namespace pippin::test
