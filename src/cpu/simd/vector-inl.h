// What the routines of every instruction set share. Highway includes this once per set.
#if defined(PIPPIN_CPU_SIMD_VECTOR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef PIPPIN_CPU_SIMD_VECTOR_INL_H
#undef PIPPIN_CPU_SIMD_VECTOR_INL_H
#else
#define PIPPIN_CPU_SIMD_VECTOR_INL_H
#endif

#include <hwy/highway.h>

#include <array>
#include <cstdint>
#include <cstring>

#include "ops/activation.h"

#ifndef PIPPIN_UNROLL
// Arrays of vectors stay in registers only if every loop over them is unrolled.
#define PIPPIN_UNROLL _Pragma("GCC unroll 32")
#define PIPPIN_INLINED __attribute__((always_inline)) HWY_ATTR
#endif

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
using Mask = hn::Mask<Tag>;
using WordTag = hn::RebindToSigned<Tag>;
using Words = hn::Vec<WordTag>;

inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(Tag()));
inline constexpr int kRegisters = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 16 : 32;
// Far enough ahead to cover the wait for main memory.
inline constexpr int64_t kPrefetchBytes = 2048;

HWY_INLINE Vector zero() { return hn::Zero(Tag()); }
HWY_INLINE Vector splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void store(Vector value, float* to) { hn::StoreU(value, Tag(), to); }

HWY_INLINE std::array<float, kLanes> lanes_of(Vector value) {
  std::array<float, kLanes> lanes;
  store(value, lanes.data());
  return lanes;
}

// These two touch only the first `count` elements. Before AVX-512 a masked load may fault on a page
// that it doesn't need, and a masked store is slow.
HWY_INLINE Vector load_first(const float* from, int64_t count, float rest = 0) {
  if (count >= kLanes) return load(from);
  if constexpr (kLanes >= 8) {
    constexpr uintptr_t kPage = 4096;
    if (kLanes == 16 || reinterpret_cast<uintptr_t>(from) % kPage <= kPage - sizeof(Vector)) {
      const Mask wanted = hn::FirstN(Tag(), count);
      const Vector part = hn::MaskedLoad(wanted, Tag(), from);
      return rest == 0 ? part : hn::IfThenElse(wanted, part, splat(rest));
    }
  }
  std::array<float, kLanes> lanes;
  PIPPIN_UNROLL for (int i = 0; i < kLanes; ++i) lanes[i] = i < count ? from[i] : rest;
  return load(lanes.data());
}

HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
  if (count >= kLanes) return store(value, to);
  if constexpr (kLanes == 16) return hn::BlendedStore(value, hn::FirstN(Tag(), count), Tag(), to);
  const std::array<float, kLanes> lanes = lanes_of(value);
  int done = 0;
  PIPPIN_UNROLL for (int size = kLanes / 2; size >= 1; size /= 2) {
    if ((count & size) == 0) continue;
    std::memcpy(to + done, &lanes[done], size * sizeof(float));
    done += size;
  }
}

// Calls `body` with the start of each `Step` elements. The last goes back over elements that are
// done, and so stays inside if there are at least `Step`.
template <int Step = kLanes, class Body>
HWY_INLINE void for_each_vector(int64_t count, const Body& body) {
  const int64_t last = count > Step ? count - Step : 0;
  for (int64_t i = 0; i < last; i += Step) body(i);
  body(last);
}

// The first or the second bfloat16 of each word.
HWY_INLINE Vector unpaired(Vector pairs, bool second) {
  const Words words = hn::BitCast(WordTag(), pairs);
  return hn::BitCast(
      Tag(), second ? hn::And(words, hn::Set(WordTag(), -0x10000)) : hn::ShiftLeft<16>(words));
}

HWY_INLINE float sum_of(Vector value) { return hn::GetLane(hn::SumOfLanes(Tag(), value)); }

// These two keep a NaN in `value`, which x86's instructions do for their second operand.
HWY_INLINE Vector at_least(Vector value, Vector bound) {
  return HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128 ? hn::Max(bound, value)
                                                 : hn::IfThenElse(value < bound, bound, value);
}

HWY_INLINE Vector at_most(Vector value, Vector bound) {
  return HWY_ARCH_X86 && HWY_TARGET < HWY_EMU128 ? hn::Min(bound, value)
                                                 : hn::IfThenElse(bound < value, bound, value);
}

// NaN if either is.
HWY_INLINE Vector larger(Vector a, Vector b) {
  return hn::Or(at_least(a, b), hn::VecFromMask(Tag(), hn::IsNaN(b)));
}

HWY_INLINE Vector clamped(Vector value, const ops::Activation& activation) {
  return at_most(at_least(value, splat(activation.min)), splat(activation.max));
}

template <size_t Count>
HWY_INLINE void activate(std::array<Vector, Count>& values, const ops::Activation& activation) {
  if (activation.slope != 1) {
    PIPPIN_UNROLL for (Vector& value : values) {
      value = hn::IfNegativeThenElse(value, value * splat(activation.slope), value);
    }
  }
  PIPPIN_UNROLL for (Vector& value : values) value = clamped(value, activation);
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
