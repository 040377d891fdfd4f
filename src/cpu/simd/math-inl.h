// Vectors that can stand for floats in the formulas of ops/functions.h, over the whole range of a
// float. Highway includes this once per instruction set.
#if defined(PIPPIN_CPU_SIMD_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PIPPIN_CPU_SIMD_MATH_INL_H
#undef PIPPIN_CPU_SIMD_MATH_INL_H
#else
#define PIPPIN_CPU_SIMD_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cfloat>
#include <cmath>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {

struct Floats {
  HWY_INLINE Floats(Vector vector) : v(vector) {}
  HWY_INLINE Floats(float number) : v(splat(number)) {}

  Vector v;
};

HWY_INLINE Floats operator+(Floats a, Floats b) { return hn::Add(a.v, b.v); }
HWY_INLINE Floats operator-(Floats a, Floats b) { return hn::Sub(a.v, b.v); }
HWY_INLINE Floats operator*(Floats a, Floats b) { return hn::Mul(a.v, b.v); }
HWY_INLINE Floats operator/(Floats a, Floats b) { return hn::Div(a.v, b.v); }
HWY_INLINE Floats operator-(Floats a) { return hn::Neg(a.v); }
HWY_INLINE Mask operator<(Floats a, Floats b) { return hn::Lt(a.v, b.v); }
HWY_INLINE Mask operator>(Floats a, Floats b) { return hn::Gt(a.v, b.v); }
HWY_INLINE Mask operator<=(Floats a, Floats b) { return hn::Le(a.v, b.v); }
HWY_INLINE Mask operator>=(Floats a, Floats b) { return hn::Ge(a.v, b.v); }
HWY_INLINE Mask operator==(Floats a, Floats b) { return hn::Eq(a.v, b.v); }
HWY_INLINE Floats pick(Mask mask, Floats yes, Floats no) {
  return hn::IfThenElse(mask, yes.v, no.v);
}

HWY_INLINE Floats fabs(Floats a) { return hn::Abs(a.v); }
HWY_INLINE Floats floor(Floats a) { return hn::Floor(a.v); }
HWY_INLINE Floats ceil(Floats a) { return hn::Ceil(a.v); }
HWY_INLINE Floats rint(Floats a) { return hn::Round(a.v); }
HWY_INLINE Floats sqrt(Floats a) { return hn::Sqrt(a.v); }
HWY_INLINE Floats copysign(Floats a, Floats b) { return hn::CopySign(a.v, b.v); }

// Coefficients go from the constant term up.
template <class... Rest>
HWY_INLINE Floats polynomial(Floats x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return first;
  } else {
    return hn::MulAdd(polynomial(x, rest...).v, x.v, splat(first));
  }
}

// 2^(n-1) * 2e^r with |r| <= ln(2) / 2. Splitting off one factor of 2 lets the largest results
// overflow to infinity, and those below 2e-38 become 0 without passing through subnormals.
HWY_INLINE Floats exp(Floats a) {
  const Vector x = at_most(at_least(a.v, splat(-87.5F)), splat(89));
  const Vector magic = splat(0x1.8p23F + 126);  // Leaves the biased exponent in the last bits.
  const Vector shifted = hn::MulAdd(x, splat(1.44269504F), magic);
  const Vector n = shifted - magic;
  const Vector r = hn::MulAdd(n, splat(2.12194440e-4F), hn::MulAdd(n, splat(-0.693359375F), x));
  const Vector scale =
      hn::BitCast(Tag(), hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<Tag>(), shifted)));
  return polynomial(r, 2, 1.99999941F, 0.999982985F, 0.33335273F, 0.0837959307F, 0.0165806163F) *
         scale;
}

HWY_INLINE Floats tanh(Floats a) {
  const Floats square = a * a;
  const Floats near =
      a + a * square * polynomial(square, -0.333326702F, 0.1330001F, -0.0491593013F);
  const Floats decay = exp(-2.0F * fabs(a));
  return pick(fabs(a) < 0.35F, near, copysign((1.0F - decay) / (1.0F + decay), a));
}

// The polynomial is a fit of ln(erfc(x)) / x on [0, 4].
HWY_INLINE Floats erf(Floats a) {
  const Floats x = at_most(hn::Abs(a.v), splat(4));
  const Floats near = a * polynomial(a * a, 1.12837917F, -0.376126389F, 0.112837917F);
  const Floats rest =
      exp(x * polynomial(x, -1.12838428F, -0.636529753F, -0.103287861F, 0.0204857399F,
                         -0.00166654574F, -0.000286682409F, 6.36025867e-05F));
  return pick(x < 0.125F, near, copysign(1.0F - rest, a));
}

HWY_INLINE bool all_within(Floats a, float low, float high) {
  return hn::AllTrue(Tag(), hn::And(a >= low, a <= high));
}

HWY_NOINLINE inline Floats lane_by_lane(float (*function)(float), Floats a) {
  std::array<float, kLanes> lanes = lanes_of(a.v);
  for (float& lane : lanes) lane = function(lane);
  return load(lanes.data());
}

// Highway's functions hold on a range; the C library takes the vectors that leave it.
#undef PIPPIN_ON_RANGE
#define PIPPIN_ON_RANGE(name, low, high, formula)                                   \
  HWY_INLINE Floats name(Floats a) {                                                \
    return all_within(a, low, high) ? Floats(formula) : lane_by_lane(::name##f, a); \
  }
PIPPIN_ON_RANGE(log, FLT_MIN, FLT_MAX, hn::Log(Tag(), a.v))
PIPPIN_ON_RANGE(sin, -39000, 39000, hn::Sin(Tag(), a.v))
PIPPIN_ON_RANGE(cos, -39000, 39000, hn::Cos(Tag(), a.v))
PIPPIN_ON_RANGE(tan, -39000, 39000, sin(a) / cos(a))
PIPPIN_ON_RANGE(asin, -1, 1, hn::Asin(Tag(), a.v))
PIPPIN_ON_RANGE(acos, -1, 1, hn::Acos(Tag(), a.v))
PIPPIN_ON_RANGE(atan, -FLT_MAX, FLT_MAX, hn::Atan(Tag(), a.v))
PIPPIN_ON_RANGE(sinh, -80, 80, hn::Sinh(Tag(), a.v))
PIPPIN_ON_RANGE(cosh, -80, 80, 0.5F * (exp(a) + exp(-a)))
PIPPIN_ON_RANGE(asinh, -1e18F, 1e18F, hn::Asinh(Tag(), a.v))
PIPPIN_ON_RANGE(acosh, 1, 1e18F, hn::Acosh(Tag(), a.v))
PIPPIN_ON_RANGE(atanh, -0.999F, 0.999F, hn::Atanh(Tag(), a.v))

// Whole powers go to the C library too, since they must be exact where they can be.
HWY_INLINE Floats pow(Floats a, Floats b) {
  if (all_within(a, 1e-9F, 1e9F) && all_within(b, -4, 4) && hn::AllFalse(Tag(), floor(b) == b)) {
    return exp(b * log(a));
  }
  std::array<float, kLanes> bases = lanes_of(a.v);
  const std::array<float, kLanes> exponents = lanes_of(b.v);
  for (int i = 0; i < kLanes; ++i) bases[i] = std::pow(bases[i], exponents[i]);
  return load(bases.data());
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
