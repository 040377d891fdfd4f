#include "cpu/simd/bfloat16.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/bfloat16.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using ShortTag = hn::Rebind<hwy::bfloat16_t, Tag>;

// Its upper half is the nearest bfloat16. The carry could turn a NaN into zero, so all become one.
HWY_INLINE Vector rounded(Vector x) {
  const Words raised = hn::BitCast(WordTag(), x) + hn::Set(WordTag(), 0x8000);
  return hn::Or(hn::BitCast(Tag(), raised), hn::VecFromMask(Tag(), hn::IsNaN(x)));
}

}  // namespace

void pair_columns(const float* a, int64_t a_stride, int64_t rows, int64_t depth, float* to) {
  for (int64_t row = 0; row < rows; ++row, a += a_stride, to += pairs_in(depth)) {
    auto* shorts = reinterpret_cast<hwy::bfloat16_t*>(to);
    // The last vector spills zeros into the next row, which is written after it.
    for (int64_t i = 0; i < depth; i += kLanes) {
      hn::StoreU(hn::DemoteTo(ShortTag(), rounded(load_first(a + i, depth - i))), ShortTag(),
                 shorts + i);
    }
  }
}

void pair_rows(float* panel, int64_t depth, int64_t stride) {
  const hn::RebindToUnsigned<Tag> bits;
  for (int64_t row = 0; row < depth; row += 2) {
    const float* from = panel + row * stride;
    for (int64_t i = 0; i < stride; i += kLanes) {
      const auto low = hn::BitCast(bits, rounded(load(from + i)));
      const auto high =
          hn::BitCast(bits, row + 1 < depth ? rounded(load(from + stride + i)) : zero());
      const auto pair = hn::Or(hn::ShiftRight<16>(low), hn::And(high, hn::Set(bits, 0xFFFF0000U)));
      store(hn::BitCast(Tag(), pair), panel + row / 2 * stride + i);
    }
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(pair_columns);
HWY_EXPORT(pair_rows);

void pair_columns(const float* a, int64_t a_stride, int64_t rows, int64_t depth, float* to) {
  HWY_DYNAMIC_DISPATCH(pair_columns)(a, a_stride, rows, depth, to);
}
void pair_rows(float* panel, int64_t depth, int64_t stride) {
  HWY_DYNAMIC_DISPATCH(pair_rows)(panel, depth, stride);
}

}  // namespace pippin::cpu::simd
#endif
