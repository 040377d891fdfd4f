#include "cpu/simd/indexing.h"

#include "ops/gather.h"
#include "ops/random.h"
#include "ops/suppress.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/indexing.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

// The plain loops here are vectorized by the compiler, for each instruction set.
HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using Mode = ops::Scatter::Mode;

template <class T, class Wide>
HWY_INLINE void combine_as(Mode mode, const void* old, const void* updates, void* to,
                           int64_t count) {
  // Unrolled, so that each mode has a loop of its own.
  PIPPIN_UNROLL for (int fixed = 0; fixed <= static_cast<int>(Mode::min); ++fixed) {
    if (fixed != static_cast<int>(mode)) continue;
    for (int64_t i = 0; i < count; ++i) {
      static_cast<T*>(to)[i] = static_cast<T>(
          ops::Scatter::combine<Wide>(static_cast<Mode>(fixed), static_cast<const T*>(old)[i],
                                      static_cast<const T*>(updates)[i]));
    }
  }
}

HWY_INLINE auto each(int64_t value) {
  return hn::Set(hn::RebindToSigned<Tag>(), static_cast<int32_t>(value));
}

}  // namespace

void pick_run(const Pick& run) {
  const hn::RebindToSigned<Tag> tag;
  const auto* from = static_cast<const int32_t*>(run.from);
  auto* to = static_cast<int32_t*>(run.to);
  int64_t i = 0;
  if (run.size * std::abs(run.row_stride) + kLanes * std::abs(run.column_stride) <= INT32_MAX) {
    const auto columns = hn::Mul(hn::Iota(tag, 0), each(run.column_stride));
    for (; i + kLanes <= run.count; i += kLanes) {
      auto rows = hn::LoadU(tag, run.indices + i);
      rows = hn::IfThenElse(hn::Lt(rows, each(0)), hn::Add(rows, each(run.size)), rows);
      rows = hn::Min(hn::Max(rows, each(0)), each(run.size - 1));
      const auto offsets = hn::Add(hn::Mul(rows, each(run.row_stride)), columns);
      hn::StoreU(hn::GatherIndex(tag, from + i * run.column_stride, offsets), tag, to + i);
    }
  }
  for (; i < run.count; ++i)
    to[i] = from[ops::Gather::position(run.indices[i], run.size) * run.row_stride +
                 i * run.column_stride];
}

void combine(Mode mode, bool integers, const void* old, const void* updates, void* to,
             int64_t count) {
  if (integers) {
    combine_as<int32_t, int64_t>(mode, old, updates, to, count);
  } else {
    combine_as<float, float>(mode, old, updates, to, count);
  }
}

void draw(uint32_t seed, uint32_t stream, int64_t first, float* to, int64_t count) {
  auto index = static_cast<uint32_t>(first);
  for (int64_t i = 0; i < count; ++i) to[i] = ops::Random::element(seed, stream, index++);
}

void suppress(const float* boxes, int64_t count, int64_t kept, float threshold, int32_t* classes) {
  const int32_t own = classes[kept];
  for (int64_t i = kept + 1; i < count; ++i) {
    const int32_t other = classes[i];
    const int32_t if_alike = ops::Suppress::overlap(boxes, count, i, kept, threshold) ? -1 : other;
    classes[i] = other == own ? if_alike : other;
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(pick_run);
HWY_EXPORT(combine);
HWY_EXPORT(draw);
HWY_EXPORT(suppress);

void pick(const Pick& run) { HWY_DYNAMIC_DISPATCH(pick_run)(run); }
void combine(ops::Scatter::Mode mode, bool integers, const void* old, const void* updates, void* to,
             int64_t count) {
  HWY_DYNAMIC_DISPATCH(combine)(mode, integers, old, updates, to, count);
}
void draw(uint32_t seed, uint32_t stream, int64_t first, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(draw)(seed, stream, first, to, count);
}
void suppress(const float* boxes, int64_t count, int64_t kept, float threshold, int32_t* classes) {
  HWY_DYNAMIC_DISPATCH(suppress)(boxes, count, kept, threshold, classes);
}

}  // namespace pippin::cpu::simd
#endif
