#include "cpu/simd/columns.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/columns.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = ops::Reduce::Kind;

// One vector of a block's columns.
struct Strip {
  float* first;
  int64_t length;

  template <class Step>
  HWY_INLINE Vector fold(float start, const Step& step) const {
    Vector result = splat(start);
    for (int64_t i = 0; i < length; ++i) result = step(result, load(first + i * kBlockColumns));
    return result;
  }

  template <class Change>
  HWY_INLINE void map(const Change& change) const {
    for (float* x = first; x != first + length * kBlockColumns; x += kBlockColumns)
      store(change(load(x)), x);
  }

  HWY_INLINE Vector sum() const {
    return fold(0, [](Vector a, Vector b) HWY_ATTR { return a + b; });
  }
  HWY_INLINE Vector mean() const { return sum() / splat(static_cast<float>(length)); }

  // The largest of sign * x, times sign; NaN if there is one.
  HWY_INLINE Vector extreme(float sign) const {
    const auto step = [sign](Vector a, Vector b) HWY_ATTR { return larger(a, b * splat(sign)); };
    return fold(-HUGE_VALF, step) * splat(sign);
  }

  HWY_INLINE Vector position_of(Vector value) const {
    Vector position = zero();
    for (int64_t i = length - 1; i >= 0; --i) {
      const Vector x = load(first + i * kBlockColumns);
      position = hn::IfThenElse(hn::Or(hn::Eq(x, value), hn::IsNaN(x)),
                                splat(static_cast<float>(i)), position);
    }
    return hn::BitCast(Tag(), hn::ConvertTo(WordTag(), position));
  }
};

Vector reduced(const Strip& strip, Kind kind) {
  switch (kind) {
    case Kind::sum:
      return strip.sum();
    case Kind::mean:
      return strip.mean();
    case Kind::product:
      return strip.fold(1, [](Vector a, Vector b) HWY_ATTR { return a * b; });
    case Kind::max:
    case Kind::min:
      return strip.extreme(kind == Kind::max ? 1 : -1);
    default:
      return strip.position_of(strip.extreme(kind == Kind::argmax ? 1 : -1));
  }
}

}  // namespace

void softmax_columns(float* block, int64_t length) {
  for (Strip strip{block, length}; strip.first != block + kBlockColumns; strip.first += kLanes) {
    const Vector top = strip.extreme(1);
    strip.map([&](Vector x) HWY_ATTR { return exp(x - top).v; });
    const Vector factor = splat(1) / strip.sum();
    strip.map([&](Vector x) HWY_ATTR { return x * factor; });
  }
}

void normalize_columns(float* block, int64_t length, float epsilon) {
  for (Strip strip{block, length}; strip.first != block + kBlockColumns; strip.first += kLanes) {
    // Distances from the first element keep their digits where the mean is far from zero.
    const Vector origin = load(strip.first);
    strip.map([&](Vector x) HWY_ATTR { return x - origin; });
    const Vector mean = strip.mean();
    const Vector squares = strip.fold(
        0, [&](Vector sum, Vector x) HWY_ATTR { return hn::MulAdd(x - mean, x - mean, sum); });
    const Vector factor =
        splat(1) / hn::Sqrt(squares / splat(static_cast<float>(length)) + splat(epsilon));
    strip.map([&](Vector x) HWY_ATTR { return (x - mean) * factor; });
  }
}

void reduce_columns(float* block, int64_t length, Kind kind) {
  for (Strip strip{block, length}; strip.first != block + kBlockColumns; strip.first += kLanes)
    store(reduced(strip, kind), strip.first);
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(softmax_columns);
HWY_EXPORT(normalize_columns);
HWY_EXPORT(reduce_columns);

void softmax_columns(float* block, int64_t length) {
  HWY_DYNAMIC_DISPATCH(softmax_columns)(block, length);
}
void normalize_columns(float* block, int64_t length, float epsilon) {
  HWY_DYNAMIC_DISPATCH(normalize_columns)(block, length, epsilon);
}
void reduce_columns(float* block, int64_t length, ops::Reduce::Kind kind) {
  HWY_DYNAMIC_DISPATCH(reduce_columns)(block, length, kind);
}

}  // namespace pippin::cpu::simd
#endif
