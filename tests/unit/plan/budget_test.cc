#include <gmock/gmock.h>

#include "base/buffer.h"
#include "pippin/error.h"
#include "support/conformance.h"

namespace pippin::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

Plan plan_of(const graph::Graph& graph, const Options& options) {
  graph::WeightStore weights;
  return plan::compile(graph, options, weights)->plan();
}

// The smallest budget covers the constants that are unpacked while loading, too.
int64_t smallest_budget(const graph::Graph& graph, Options options) {
  options.memory_budget = 1;
  try {
    plan_of(graph, options);
  } catch (const MemoryError& error) {
    const std::string message = error.what();
    return std::stoll(message.substr(message.find('(') + 1));
  }
  return 1;
}

TEST(Budget, RandomNetworksMatchTheReferenceWithoutOne) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    const graph::Graph graph = random_network(seed, seed % 4 == 0 ? 130 : 40, 9);
    ASSERT_TRUE(matches_reference(graph, on_cpu(1 + static_cast<int>(seed % 4))))
        << "seed " << seed;
  }
}

TEST(Budget, RandomNetworksMatchTheReferenceWithinRandomBudgets) {
  for (unsigned seed = 100; seed < 160; ++seed) {
    const graph::Graph graph = random_network(seed, 64, 4 + static_cast<int>(seed % 7));
    Options options = on_cpu(1 + static_cast<int>(seed % 3));
    const int64_t fastest = plan_of(graph, options).peak_bytes;
    const int64_t smallest = smallest_budget(graph, options);
    options.memory_budget = smallest + std::max<int64_t>(fastest - smallest, 0) * (seed % 5) / 7;
    EXPECT_LE(plan_of(graph, options).peak_bytes, *options.memory_budget) << "seed " << seed;
    ASSERT_TRUE(matches_reference(graph, options)) << "seed " << seed;
  }
}

TEST(Budget, FastPrecisionMayStoreSixteenBits) {
  const Bfloat16Choice products(false);
  int narrow_plans = 0;
  for (unsigned seed = 200; seed < 212; ++seed) {
    const graph::Graph graph = random_network(seed, 120, 9);
    Options options = on_cpu();
    options.precision = Precision::fast;
    options.memory_budget = plan_of(graph, options).peak_bytes * 3 / 4;
    options.memory_budget = std::max(*options.memory_budget, smallest_budget(graph, options));
    narrow_plans +=
        plan_of(graph, options).to_string().find("in 16 bits") != std::string::npos ? 1 : 0;
    ASSERT_TRUE(matches_reference(graph, options, 5e-3)) << "seed " << seed;
  }
  EXPECT_GT(narrow_plans, 0);
}

TEST(Budget, PeakBytesIsWhatTheAllocatorCounts) {
  for (const int64_t budget : {int64_t{1} << 30, int64_t{400'000}, kSmallestBudget}) {
    const graph::Graph graph = random_network(3, 100, 8);
    const int64_t before = Buffer::live_bytes();
    graph::WeightStore weights;
    const auto program = plan::compile(graph, on_cpu(2, budget), weights);
    const auto executor = program->make_executor();
    EXPECT_EQ(Buffer::live_bytes() - before, program->plan().peak_bytes);
  }
}

TEST(Budget, OneByteTooFewIsRefusedWithTheSmallestAndItsLayer) {
  const graph::Graph graph = random_network(5, 100, 8);
  const int64_t smallest = smallest_budget(graph, on_cpu());
  EXPECT_LE(plan_of(graph, on_cpu(2, smallest)).peak_bytes, smallest);
  EXPECT_LE(plan_of(graph, on_cpu(2, kSmallestBudget)).peak_bytes, smallest);
  EXPECT_THAT([&] { plan_of(graph, on_cpu(2, smallest - 1)); },
              testing::ThrowsMessage<MemoryError>(
                  AllOf(HasSubstr(std::to_string(smallest)), HasSubstr("layer 'layer"))));
}

}  // namespace
}  // namespace pippin::test
