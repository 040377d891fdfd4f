#include "gpu/codegen/index.h"

#include <gtest/gtest.h>

namespace pippin::gpu {
namespace {

const Index kItem("i", 0, 104);

TEST(Index, ARoundTripThroughCoordinatesCostsNothing) {
  const Shape shape{3, 5, 8, 7};
  EXPECT_EQ(offset_of(unflatten(kItem * 8 + 3, shape), dense_strides(shape)).text(), "i * 8 + 3");
}

TEST(Index, LanesStayNeighboursThroughADivision) {
  const Index first = kItem * 8;
  EXPECT_EQ(((first + 5) / 24).text(), (first / 24).text());
  EXPECT_EQ(((first + 5) % 24 - first % 24).text(), "5");
  EXPECT_EQ((confine(first + 5, 48) - confine(first, 48)).text(), "5");
  EXPECT_EQ(less(first + 5, 48).text(), less(first, 48).text());
}

TEST(Index, DivisionRoundsDown) {
  EXPECT_EQ((Index(-7) / 2).constant(), -4);
  EXPECT_EQ((Index(-7) % 2).constant(), 1);
  EXPECT_EQ(((kItem - 7) / 2).low(), -4);
  EXPECT_EQ(((kItem - 7) / 2).high(), 48);
}

TEST(Index, RangesDecideConditions) {
  EXPECT_TRUE(within(kItem, 105).always());
  EXPECT_TRUE(less(kItem + 3, 3).never());
  EXPECT_EQ(less(kItem * 4 + 1, 10).text(), "(i < 3)");
}

}  // namespace
}  // namespace pippin::gpu
