#include "gpu/harness.h"
#include "ops/gather.h"
#include "ops/moments.h"
#include "ops/random.h"
#include "ops/resize.h"
#include "ops/scan.h"
#include "ops/scatter.h"
#include "ops/shuffle.h"
#include "ops/sort.h"
#include "ops/suppress.h"

namespace pippin::test {
namespace {

using graph::Builder;
using graph::ValueId;
using ops::Function;
using Kind = ops::Reduce::Kind;

constexpr DType kHalf = DType::float16;
constexpr DType kFloat = DType::float32;
constexpr DType kInt = DType::int32;

TEST(Primitives, ViewsFuseIntoTheirReader) {
  Builder b;
  ValueId x = b.input("x", {kHalf, {2, 12, 6, 8}});
  ops::Shuffle shuffle;
  shuffle.block = 2;
  shuffle.to_space = shuffle.channel_major = false;
  x = b.add(shuffle, {ops::pad(b, x, {0, 1, 2, 0}, {0, 0, 0, 2}, ops::Pad::Mode::constant, 3)});
  x = ops::reshape(b, ops::transpose(b, x, {2, 0, 3, 1}), {5, 16, 26});
  x = ops::pad(b, ops::slice(b, x, {{}, {14, 1, -3}}), {1, 0, 2}, {1, 3, 0},
               ops::Pad::Mode::replicate);
  EXPECT_TRUE(agrees(b, ops::mul(b, x, seeded(b, kHalf, {8, 1})), {.optimize = false}));
}

TEST(Primitives, TransposesOfAnySize) {
  Builder b;
  b.output("even", ops::transpose(b, b.input("x", {kHalf, {2, 72, 40}}), {0, 2, 1}));
  EXPECT_TRUE(agrees(b, ops::transpose(b, b.input("y", {kFloat, {67, 3, 35}}), {2, 1, 0})));
}

TEST(Primitives, AConcatenationMayHaveManyParts) {
  Builder b;
  const ValueId x = b.input("x", {kInt, {3, 70}});
  std::vector<ValueId> parts;
  for (int64_t i = 0; i < 70; i += 5) parts.push_back(ops::slice(b, x, 1, i, i + 1 + i % 4));
  EXPECT_TRUE(agrees(b, ops::concat(b, parts, 1)));
}

TEST(Primitives, AnOutputMayBeAnInputAConstantOrAnotherOutput) {
  Builder b;
  const ValueId x = b.input("x", {kFloat, {5}});
  const ValueId y = ops::add(b, x, 1.0);
  for (const ValueId value : {x, y, seeded(b, kFloat, {5}), ops::slice(b, x, 0, 2, 2)}) {
    b.output("z", value);
  }
  EXPECT_TRUE(agrees(b, y));
}

TEST(Primitives, PoolsLeaveOutThePadding) {
  Builder b;
  const ValueId x = b.input("x", {kHalf, {2, 8, 11, 9}});
  const std::vector<ops::Window> windows{{3, 2, 1, 1, 2}, {4, 1, 2, 3, 0}};
  b.output("max", ops::pool(b, ops::Pool::Kind::max, x, windows));
  b.output("l2", ops::pool(b, ops::Pool::Kind::l2, x, windows));
  EXPECT_TRUE(agrees(b, ops::pool(b, ops::Pool::Kind::average, x, windows)));
}

TEST(Primitives, Resizes) {
  Builder b;
  const ValueId x = b.input("x", {kFloat, {1, 4, 7, 9}});
  ops::Resize resize;
  resize.sampling = {{{16, 7.0 / 16, -0.3}, {6, 1.5, 0.25}}};
  b.output("nearest", b.add(resize, {x}));
  resize.linear = true;
  EXPECT_TRUE(agrees(b, b.add(resize, {x})));
}

TEST(Primitives, Reductions) {
  Builder b;
  const ValueId x = b.input("x", {kFloat, {6, 35, 8}});
  const ValueId whole = b.input("whole", {kInt, {4, 300}});
  b.output("sum", ops::reduce(b, Kind::sum, x, {0, 2}, true));
  b.output("product", ops::reduce(b, Kind::product, x, {2}, false));
  b.output("min", ops::reduce(b, Kind::min, x, {1}, false));
  b.output("mean", ops::reduce(b, Kind::mean, whole, {0}, false));
  // Small integers repeat, so this also shows that the first of equals wins.
  EXPECT_TRUE(agrees(b, ops::reduce(b, Kind::argmax, whole, {1}, false)));
}

TEST(Primitives, LongRowsOfAnyLengthAreCutIntoParts) {
  Builder b;
  b.output("first", ops::reduce(b, Kind::argmax, b.input("x", {kInt, {2, 70001}}), {1}, false));
  EXPECT_TRUE(
      agrees(b, ops::reduce(b, Kind::argmin, b.input("y", {kHalf, {9001, 6}}), {0}, false)));
}

TEST(Primitives, MomentsOfLongRowsSurviveALargeMean) {
  Builder b;
  const ValueId x = ops::add(b, b.input("x", {kFloat, {1, 2, 400, 300}}), 30.0);
  EXPECT_TRUE(agrees(b, ops::slice(b, b.add(ops::Moments{}, {x}), 2, 1, 2)));
}

TEST(Primitives, NormsAndSoftmaxAlongAnyAxis) {
  Builder b;
  const ValueId x = b.input("x", {kHalf, {3, 37, 768}});
  b.output("layer", ops::mul(b, ops::normalize(b, x, {2}, 1e-5), seeded(b, kHalf, {768})));
  b.output("across", ops::normalize(b, x, {1}, 1e-5));
  b.output("middle", ops::softmax(b, x, 1));
  EXPECT_TRUE(agrees(b, ops::softmax(b, ops::mul(b, x, 200.0), 2)));
}

TEST(Primitives, GatherAndScatterTakeAnyIndex) {
  Builder b;
  const ValueId x = b.input("x", {kFloat, {2, 7, 4}});
  const ValueId indices = b.input("indices", {kInt, {1, 30, 4}});
  const ValueId gathered = b.add(ops::Gather{}, {x, indices});
  ops::Scatter scatter;
  b.output("updated", b.add(scatter, {x, indices, b.input("updates", b.type(gathered))}));
  const ValueId few = b.input("few", {kInt, {1, 3, 1}});
  b.output("rows", b.add(scatter, {x, few, ops::slice(b, gathered, 1, 0, 3)}));
  scatter.mode = ops::Scatter::Mode::add;
  EXPECT_TRUE(agrees(b, b.add(scatter, {x, indices, gathered})));
}

TEST(Primitives, SortsAreStable) {
  Builder b;
  ops::Sort sort;
  sort.count = 2500;
  b.output("long", b.add(sort, {b.input("x", {kInt, {1, 2500, 2}})}));
  sort.count = 5;
  b.output("top", b.add(sort, {b.input("z", {kInt, {2, 4099, 1}})}));
  sort.descending = true;
  const ValueId with_nans = ops::call(b, Function::sqrt, {b.input("y", {kFloat, {6, 9, 1}})});
  EXPECT_TRUE(agrees(b, b.add(sort, {with_nans})));
}

TEST(Primitives, Scans) {
  Builder b;
  if (on_cuda()) b.output("odd", b.add(ops::Scan{}, {b.input("z", {kInt, {2001, 251, 1}})}));
  b.output("short", b.add(ops::Scan{}, {b.input("x", {kFloat, {3, 20, 5}})}));
  EXPECT_TRUE(agrees(b, b.add(ops::Scan{}, {b.input("y", {kInt, {2, 1000, 1}})})));
}

TEST(Primitives, RandomNumbersEqualTheHosts) {
  Builder b;
  ops::Random random;
  random.shape = {3, 50};
  random.stream = 5;
  EXPECT_TRUE(agrees(b, b.add(random, {b.input("seed", {kInt, {1}})})));
}

TEST(Primitives, Suppression) {
  Builder b;
  const ValueId low = b.input("low", {kFloat, {2, 2, 300}});
  const ValueId boxes = ops::concat(b, {low, ops::add(b, low, 1.5)}, 1);
  ops::Suppress suppress;
  suppress.count = 120;
  EXPECT_TRUE(agrees(b, b.add(suppress, {boxes, b.input("classes", {kInt, {2, 300}}),
                                         ops::filled(b, {kFloat, {1}}, 0.3)})));
}

}  // namespace
}  // namespace pippin::test
