#include "support/conformance.h"

namespace pippin::test {
namespace {

using CpuConformance = testing::TestWithParam<Family>;

TEST_P(CpuConformance, MatchesTheReferenceOnEveryInstructionSet) {
  constexpr unsigned kSeeds = 110;
  for_each_instruction_set([](const std::string& name) {
    for (unsigned seed = 0; seed < kSeeds; ++seed) {
      ASSERT_TRUE(
          matches_reference(GetParam().make(seed), on_cpu(1 + static_cast<int>(seed % 3)), 5e-5))
          << name << ", seed " << seed;
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, CpuConformance,
                         testing::ValuesIn(conformance_families().begin(),
                                           conformance_families().end()),
                         family_name);

}  // namespace
}  // namespace pippin::test
