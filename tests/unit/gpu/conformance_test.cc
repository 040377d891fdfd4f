#include "support/conformance.h"

#include "gpu/harness.h"

namespace pippin::test {
namespace {

// PoCL takes half a second to compile a kernel, so it gets a sample of what a real GPU gets.
unsigned seeds(unsigned on_gpu, unsigned on_pocl) {
  return gpu_context().description().is_gpu ? on_gpu : on_pocl;
}

class GpuConformance : public testing::TestWithParam<Family> {};

TEST_P(GpuConformance, MatchesTheReference) {
  for (unsigned seed = 0; seed < seeds(110, 3); ++seed) {
    ASSERT_TRUE(matches_reference(GetParam().make(seed), on_gpu(), 5e-5)) << "seed " << seed;
  }
}

INSTANTIATE_TEST_SUITE_P(, GpuConformance,
                         testing::ValuesIn(conformance_families().begin(),
                                           conformance_families().end()),
                         family_name);

// `fast` takes the tensor cores' path, and stores pictures in float16.
TEST(GpuNetworks, MatchTheReferenceInEitherPrecision) {
  for (unsigned seed = 0; seed < seeds(40, 2); ++seed) {
    Options options = on_gpu();
    if (seed % 2 == 1) options.precision = Precision::fast;
    ASSERT_TRUE(
        matches_reference(random_network(seed, 40, 8), options, seed % 2 == 1 ? 2e-2 : 2e-4))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace pippin::test
