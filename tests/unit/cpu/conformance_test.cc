#include "support/conformance.h"

#include <hwy/targets.h>

#include <set>

#include "cpu/simd/multiply.h"

namespace pippin::test {
namespace {

class CpuConformance : public testing::TestWithParam<Family> {
 protected:
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }
};

TEST_P(CpuConformance, MatchesTheReferenceOnEveryInstructionSet) {
  constexpr unsigned kSeeds = 110;
  std::set<std::string> tried;
  for (int64_t targets = hwy::SupportedTargets() & (HWY_EMU128 - 1); targets != 0;
       targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    const std::string name = cpu::simd::unit().name;
    if (!tried.insert(name).second) continue;
    for (unsigned seed = 0; seed < kSeeds; ++seed) {
      ASSERT_TRUE(
          matches_reference(GetParam().make(seed), on_cpu(1 + static_cast<int>(seed % 3)), 5e-5))
          << name << ", seed " << seed;
    }
  }
  EXPECT_FALSE(tried.empty());
}

INSTANTIATE_TEST_SUITE_P(, CpuConformance,
                         testing::ValuesIn(conformance_families().begin(),
                                           conformance_families().end()),
                         family_name);

}  // namespace
}  // namespace pippin::test
