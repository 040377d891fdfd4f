#include <gmock/gmock.h>

#include "pippin/pippin.h"

namespace pippin {
namespace {

TEST(Text, BudgetsAreReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_memory_budget("96MB"), 96'000'000);
  EXPECT_EQ(parse_memory_budget(" 96 mb "), 96'000'000);
  EXPECT_EQ(parse_memory_budget("96M"), 96'000'000);
  EXPECT_EQ(parse_memory_budget("1.5GiB"), 1'610'612'736);
  EXPECT_EQ(parse_memory_budget("512Mi"), 536'870'912);
  EXPECT_EQ(parse_memory_budget("4096"), 4096);
  EXPECT_EQ(parse_memory_budget("1e6B"), 1'000'000);
  EXPECT_EQ(parse_memory_budget("MIN"), kSmallestBudget);
  for (const char* text : {"", "MB", "-1", "0", "1,5GB", "96 MBs", "nan", "inf", "1e30", "5iB"}) {
    EXPECT_THROW(parse_memory_budget(text), InputError) << text;
  }
}

TEST(Text, AWrongChoiceListsTheRightOnes) {
  EXPECT_EQ(parse_compute_units("GPU"), ComputeUnits::gpu);
  EXPECT_EQ(parse_precision("fast"), Precision::fast);
  EXPECT_THAT([] { parse_compute_units("npu"); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("auto, cpu, gpu, not 'npu'")));
}

TEST(Text, BytesRoundIntoTheNextUnit) {
  EXPECT_EQ(format_bytes(999), "999 B");
  EXPECT_EQ(format_bytes(999'999), "1.0 MB");
  EXPECT_EQ(format_bytes(96'000'000), "96.0 MB");
}

TEST(Text, FeaturesAreDescribedWithTheirRanges) {
  EXPECT_EQ(describe({.ranges = {{1, 1}, {16, 64}, {2, {}}}}), "float32 array (1, 16..64, 2..)");
  EXPECT_EQ(describe({.kind = FeatureKind::image, .shapes = {{640, 480}, {64, 48}}}),
            "RGB picture 480x640 or 48x64");
}

TEST(Text, ControlsAndBrokenCharactersAreEscaped) {
  EXPECT_EQ(printable("größe 猫"), "größe 猫");
  EXPECT_EQ(printable("a\x1b[2J\n"), "a\\x1b[2J\\x0a");
  EXPECT_EQ(printable("\xc2\x9b\xff\xe7\x8c"), "\\xc2\\x9b\\xff\\xe7\\x8c");
}

TEST(Text, APlanWithBrokenNamesIsStillJsonAndSafeText) {
  const Plan plan{.steps = {{.layers = {"a\"\x1b\xff"}}}};
  EXPECT_THAT(plan.to_json(), testing::HasSubstr(R"("a\"\u001b\ufffd")"));
  EXPECT_THAT(plan.to_string(), testing::HasSubstr(R"(a"\x1b\xff)"));
}

}  // namespace
}  // namespace pippin
