#include "classic/simd/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "classic/simd/kernels.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pippin::classic::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

void sweep(const Split* splits, int64_t count, const int8_t* planes, uint8_t* leaves) {
  const hn::ScalableTag<int8_t> d;
  constexpr int kLanes = hn::MaxLanes(d);
  // With the split's three constants and two masks, eight fill AVX2's registers.
  constexpr int kVectors = HWY_MIN(kSweepRows / kLanes, 8);
  for (int start = 0; start < kSweepRows; start += kVectors * kLanes) {
    hn::Vec<decltype(d)> leaf[kVectors];
    for (auto& vector : leaf) vector = hn::Zero(d);
    for (const Split* split = splits; split != splits + count; ++split) {
      const int8_t* plane = planes + int64_t{split->plane} * kSweepRows + start;
      const auto threshold = hn::Set(d, split->threshold);
      const auto first = hn::Set(d, static_cast<int8_t>(split->first_leaf));
      const auto right = hn::Set(d, static_cast<int8_t>(split->right_leaf));
      for (int64_t i = 0; i < kVectors; ++i) {
        const auto above = hn::Gt(hn::LoadU(d, plane + i * kLanes), threshold);
        leaf[i] = hn::IfThenElse(hn::And(hn::Eq(leaf[i], first), above), right, leaf[i]);
      }
    }
    for (int64_t i = 0; i < kVectors; ++i) {
      hn::StoreU(leaf[i], d, reinterpret_cast<int8_t*>(leaves) + start + i * kLanes);
    }
  }
}

double dot(const double* x, const double* y, int64_t size) {
  const hn::ScalableTag<double> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  auto even = hn::Zero(d);
  auto odd = hn::Zero(d);
  int64_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    even = hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, y + i), even);
    odd = hn::MulAdd(hn::LoadU(d, x + i + kLanes), hn::LoadU(d, y + i + kLanes), odd);
  }
  double sum = hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  for (; i < size; ++i) sum += x[i] * y[i];
  return sum;
}

void compare(const double* x, const double* panel, int64_t size, bool distances, double* results) {
  const hn::ScalableTag<double> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  hn::Vec<decltype(d)> sums[kPanel / kLanes];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (int64_t i = 0; i < size; ++i) {
    const auto value = hn::Set(d, x[i]);
    for (auto& sum : sums) {
      const auto point = hn::LoadU(d, panel);
      const auto gap = hn::Sub(point, value);
      sum = distances ? hn::MulAdd(gap, gap, sum) : hn::MulAdd(point, value, sum);
      panel += kLanes;
    }
  }
  for (int64_t i = 0; i < kPanel / kLanes; ++i) hn::StoreU(sums[i], d, results + i * kLanes);
}

}  // namespace pippin::classic::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::classic::simd {

HWY_EXPORT(sweep);
HWY_EXPORT(dot);
HWY_EXPORT(compare);

void sweep(const Split* splits, int64_t count, const int8_t* planes, uint8_t* leaves) {
  HWY_DYNAMIC_DISPATCH(sweep)(splits, count, planes, leaves);
}

double dot(const double* x, const double* y, int64_t size) {
  return HWY_DYNAMIC_DISPATCH(dot)(x, y, size);
}

void compare(const double* x, const double* panel, int64_t size, bool distances, double* results) {
  HWY_DYNAMIC_DISPATCH(compare)(x, panel, size, distances, results);
}

}  // namespace pippin::classic::simd
#endif
