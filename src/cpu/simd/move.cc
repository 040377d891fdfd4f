#include "cpu/simd/move.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/elements.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/move.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using QuadTag = hn::Full128<float>;

const float* source_row(const Move& m, int64_t row) {
  return static_cast<const float*>(m.from) + row * m.from_row_stride;
}
float* target_row(const Move& m, int64_t row) {
  return static_cast<float*>(m.to) + row * m.to_row_stride;
}

// Rows that are contiguous on both sides, or repeat one element, and hold at least one vector.
template <class D, bool Repeats>
void move_runs(const Move m) {
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* from = source_row(m, row);
    float* to = target_row(m, row);
    for_each_vector<hn::MaxLanes(D())>(m.columns, [=](int64_t i) PIPPIN_INLINED {
      hn::StoreU(Repeats ? hn::Set(D(), *from) : hn::LoadU(D(), from + i), D(), to + i);
    });
  }
}

// Allocators promise 16 bytes of alignment and no more.
bool can_stream(const Move& m) {
  return m.streaming && m.columns % 4 == 0 && m.to_row_stride % 4 == 0 &&
         reinterpret_cast<uintptr_t>(m.to) % 16 == 0;
}

void stream_runs(const Move m) {
  for (int64_t row = 0; row < m.rows; ++row) {
    const float* from = source_row(m, row);
    float* to = target_row(m, row);
    for (int64_t i = 0; i < m.columns; i += 4) {
      hn::Stream(hn::LoadU(QuadTag(), from + i), QuadTag(), to + i);
    }
  }
}

HWY_INLINE void transpose_four(const float* from, int64_t from_stride, float* to,
                               int64_t to_stride) {
  const QuadTag d;
  const auto a = hn::LoadU(d, from);
  const auto b = hn::LoadU(d, from + from_stride);
  const auto c = hn::LoadU(d, from + 2 * from_stride);
  const auto e = hn::LoadU(d, from + 3 * from_stride);
  const auto low_ac = hn::InterleaveLower(d, a, c);
  const auto low_be = hn::InterleaveLower(d, b, e);
  const auto high_ac = hn::InterleaveUpper(d, a, c);
  const auto high_be = hn::InterleaveUpper(d, b, e);
  hn::StoreU(hn::InterleaveLower(d, low_ac, low_be), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low_ac, low_be), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high_ac, high_be), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high_ac, high_be), d, to + 3 * to_stride);
}

// The source is contiguous down the rows, the target along them. Sixteen columns at a time read
// few enough streams for the prefetcher, and fill whole lines of the target.
void transpose(const Move m) {
  constexpr int64_t kColumns = 16;
  constexpr int64_t kRows = 512;
  for (int64_t top = 0; top < m.rows; top += kRows) {
    for (int64_t left = 0; left < m.columns; left += kColumns) {
      for (int64_t i = top; i < std::min(top + kRows, m.rows); i += 4) {
        const int64_t row = std::min(i, m.rows - 4);
        for (int64_t j = left; j < std::min(left + kColumns, m.columns); j += 4) {
          const int64_t column = std::min(j, m.columns - 4);
          transpose_four(source_row(m, row) + column * m.from_column_stride, m.from_column_stride,
                         target_row(m, row) + column, m.to_row_stride);
        }
      }
    }
  }
}

// Converts whole vectors where the chip has an instruction for it, and gives how many elements.
template <class From, class To>
HWY_INLINE int64_t convert_vectors([[maybe_unused]] const From* from, [[maybe_unused]] To* to,
                                   [[maybe_unused]] int64_t count) {
  int64_t done = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
  [[maybe_unused]] const hn::Rebind<hwy::float16_t, Tag> halves;
  if constexpr (std::is_same_v<From, Half> && std::is_same_v<To, float>) {
    for (; done + kLanes <= count; done += kLanes) {
      const auto* source = reinterpret_cast<const hwy::float16_t*>(from + done);
      hn::StoreU(hn::PromoteTo(Tag(), hn::LoadU(halves, source)), Tag(), to + done);
    }
  } else if constexpr (std::is_same_v<From, float> && std::is_same_v<To, Half>) {
    for (; done + kLanes <= count; done += kLanes) {
      auto* target = reinterpret_cast<hwy::float16_t*>(to + done);
      hn::StoreU(hn::DemoteTo(halves, hn::LoadU(Tag(), from + done)), halves, target);
    }
  }
#endif
  return done;
}

template <class From, class To>
HWY_NOINLINE void convert_elements(const Move m) {
  for (int64_t row = 0; row < m.rows; ++row) {
    const From* HWY_RESTRICT from = static_cast<const From*>(m.from) + row * m.from_row_stride;
    To* HWY_RESTRICT to = static_cast<To*>(m.to) + row * m.to_row_stride;
    if (m.from_column_stride == 1 && m.to_column_stride == 1) {
      for (int64_t i = convert_vectors(from, to, m.columns); i < m.columns; ++i) {
        to[i] = converted<To>(from[i]);
      }
      continue;
    }
    for (int64_t i = 0; i < m.columns; ++i) {
      *to = converted<To>(*from);
      from += m.from_column_stride;
      to += m.to_column_stride;
    }
  }
}

template <class Held>
void convert_held(const Move& m, DType other, bool into_held) {
  with_element_type(other, [&]<class T>(T /*sample*/) HWY_ATTR {
    into_held ? convert_elements<T, Held>(m) : convert_elements<Held, T>(m);
  });
}

HWY_INLINE Vector blended(Vector a, Vector b, float weight) {
  return weight == 0 ? a : hn::MulAdd(b, splat(weight), a * splat(1 - weight));
}

}  // namespace

void move(const Move& m) {
  if (m.to_column_stride == 1 && m.columns >= 4) {
    const bool wide = m.columns >= kLanes;
    if (m.from_column_stride == 1) {
      if (can_stream(m)) return stream_runs(m);
      return wide ? move_runs<Tag, false>(m) : move_runs<QuadTag, false>(m);
    }
    if (m.from_column_stride == 0)
      return wide ? move_runs<Tag, true>(m) : move_runs<QuadTag, true>(m);
    if (m.from_row_stride == 1 && m.rows >= 4) return transpose(m);
  }
  if (m.to_column_stride != 1 && m.to_row_stride == 1 && m.rows >= 4) {
    return HWY_NAMESPACE::move({m.columns, m.rows, m.from, m.from_column_stride, m.from_row_stride,
                                m.to, m.to_column_stride, 1});
  }
  convert_elements<float, float>(m);
}

void truncate(const float* from, int32_t* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = load_first(from + i, count - i);
    const Words whole = hn::ConvertTo(WordTag(), hn::IfThenZeroElse(hn::IsNaN(x), x));
    store_first(hn::BitCast(Tag(), whole), reinterpret_cast<float*>(to + i), count - i);
  }
}

void convert(const Move& block, DType from, DType to) {
  if (to == DType::float32) return convert_held<float>(block, from, true);
  if (from == DType::float32) return convert_held<float>(block, to, false);
  convert_held<int32_t>(block, to == DType::int32 ? from : to, to == DType::int32);
}

void flush_subnormals(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = std::abs(values[i]) < std::numeric_limits<float>::min() ? 0 : values[i];
  }
}

void blend(const float* a, const float* b, float weight, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t rest = count - i;
    store_first(blended(load_first(a + i, rest), load_first(b + i, rest), weight), to + i, rest);
  }
}

void blend_pixels(const float* from, const Between* places, int64_t count, int64_t channels,
                  float* to, int64_t to_stride) {
  for (int64_t i = 0; i < count; ++i, to += to_stride) {
    const float* a = from + places[i].first;
    const float* b = from + places[i].second;
    const float weight = places[i].weight;
    if (channels < kLanes) {
      for (int64_t c = 0; c < channels; ++c) {
        to[c] = weight == 0 ? a[c] : a[c] * (1 - weight) + b[c] * weight;
      }
      continue;
    }
    for_each_vector(channels, [=](int64_t c) PIPPIN_INLINED {
      store(blended(load(a + c), load(b + c), weight), to + c);
    });
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(move);
HWY_EXPORT(convert);
HWY_EXPORT(truncate);
HWY_EXPORT(flush_subnormals);
HWY_EXPORT(blend);
HWY_EXPORT(blend_pixels);

void move(const Move& block) { HWY_DYNAMIC_DISPATCH(move)(block); }
void flush_subnormals(float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(flush_subnormals)(values, count);
}
void truncate(const float* from, int32_t* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(truncate)(from, to, count);
}
void finish_streaming() { hwy::FlushStream(); }
void convert(const Move& block, DType from, DType to) {
  HWY_DYNAMIC_DISPATCH(convert)(block, from, to);
}
void blend(const float* a, const float* b, float weight, float* to, int64_t count) {
  HWY_DYNAMIC_DISPATCH(blend)(a, b, weight, to, count);
}
void blend_pixels(const float* from, const Between* places, int64_t count, int64_t channels,
                  float* to, int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(blend_pixels)(from, places, count, channels, to, to_stride);
}

}  // namespace pippin::cpu::simd
#endif
