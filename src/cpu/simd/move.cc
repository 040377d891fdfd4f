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

// The source is contiguous down the rows, the target along them. The side whose runs lie further
// apart is taken in long pieces of eight runs: more would share a cache set, if their distance is a
// power of two, and be too many for the prefetcher.
void transpose(const Move m) {
  constexpr int64_t kRuns = 8;
  constexpr int64_t kPiece = 512;
  const auto sweep = [&](int64_t length, int64_t runs, const auto& move_four) PIPPIN_INLINED {
    for (int64_t begin = 0; begin < length; begin += kPiece) {
      for (int64_t run = 0; run < runs; run += kRuns) {
        for (int64_t i = begin; i < std::min(begin + kPiece, length); i += 4) {
          for (int64_t j = run; j < std::min(run + kRuns, runs); j += 4)
            move_four(std::min(i, length - 4), std::min(j, runs - 4));
        }
      }
    }
  };
  const auto at = [&](int64_t row, int64_t column) PIPPIN_INLINED {
    transpose_four(source_row(m, row) + column * m.from_column_stride, m.from_column_stride,
                   target_row(m, row) + column, m.to_row_stride);
  };
  if (m.from_column_stride > m.to_row_stride) return sweep(m.rows, m.columns, at);
  sweep(m.columns, m.rows, [&](int64_t column, int64_t row) PIPPIN_INLINED { at(row, column); });
}

// Rows too short for a vector, such as pixels. With their length known, and in the two usual cases
// the strides, the compiler makes shuffles of them.
template <int Columns>
void move_short_rows(const Move m) {
  const auto move_with = [&](int64_t from_row, int64_t from_column, int64_t to_row,
                             int64_t to_column) PIPPIN_INLINED {
    const float* HWY_RESTRICT from = source_row(m, 0);
    float* HWY_RESTRICT to = target_row(m, 0);
    for (int64_t row = 0; row < m.rows; ++row) {
      PIPPIN_UNROLL for (int i = 0; i < Columns; ++i) {
        to[row * to_row + i * to_column] = from[row * from_row + i * from_column];
      }
    }
  };
  if (m.from_row_stride == 1 && m.to_row_stride == Columns && m.to_column_stride == 1)
    return move_with(1, m.from_column_stride, Columns, 1);
  if (m.to_row_stride == 1 && m.from_row_stride == Columns && m.from_column_stride == 1)
    return move_with(Columns, 1, 1, m.to_column_stride);
  move_with(m.from_row_stride, m.from_column_stride, m.to_row_stride, m.to_column_stride);
}

Move flipped(const Move& m) {
  return {m.columns,          m.rows,         m.from, m.from_column_stride, m.from_row_stride, m.to,
          m.to_column_stride, m.to_row_stride};
}

// As one row, if neither side has gaps. The columns are contiguous.
Move joined(const Move& m) {
  const bool is_dense = m.from_row_stride == m.columns && m.to_row_stride == m.columns;
  return is_dense ? Move{1, m.rows * m.columns, m.from, 0, 1, m.to} : m;
}

void* element_at(const void* data, DType dtype, int64_t index) {
  return static_cast<char*>(const_cast<void*>(data)) + index * static_cast<int64_t>(size_of(dtype));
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

template <class D>
HWY_INLINE hn::Vec<D> blended(D d, hn::Vec<D> a, hn::Vec<D> b, float weight) {
  return weight == 0 ? a : hn::MulAdd(b, hn::Set(d, weight), a * hn::Set(d, 1 - weight));
}

// For pixels of at least `Lanes` channels.
template <int Lanes>
HWY_INLINE void blend_pixels_by(const float* from, const Between* places, int64_t count,
                                int64_t channels, float* to, int64_t to_stride) {
  const hn::CappedTag<float, Lanes> d;
  for (int64_t i = 0; i < count; ++i, to += to_stride) {
    const float* a = from + places[i].first;
    const float* b = from + places[i].second;
    const float weight = places[i].weight;
    for_each_vector<Lanes>(channels, [=](int64_t c) PIPPIN_INLINED {
      hn::StoreU(blended(d, hn::LoadU(d, a + c), hn::LoadU(d, b + c), weight), d, to + c);
    });
  }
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
  if (m.to_column_stride != 1 && m.to_row_stride == 1 && m.rows >= 4)
    return HWY_NAMESPACE::move(flipped(m));
  const Move narrow = m.columns <= m.rows ? m : flipped(m);
  if (narrow.columns == 2) return move_short_rows<2>(narrow);
  if (narrow.columns == 3) return move_short_rows<3>(narrow);
  convert_elements<float, float>(m.columns == 1 ? flipped(m) : m);
}

void truncate(const float* from, int32_t* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector x = load_first(from + i, count - i);
    const Words whole = hn::ConvertTo(WordTag(), hn::IfThenZeroElse(hn::IsNaN(x), x));
    store_first(hn::BitCast(Tag(), whole), reinterpret_cast<float*>(to + i), count - i);
  }
}

// Only contiguous elements convert fast. So where the layout changes too, each tile is converted
// along the runs of the other type, and moved as 4-byte elements.
void convert(const Move& block, DType from, DType to) {
  const bool into_held = to == DType::float32 || (to == DType::int32 && from != DType::float32);
  const auto convert_runs = [&](const Move& runs) HWY_ATTR {
    const DType other = into_held ? from : to;
    (into_held ? to : from) == DType::float32 ? convert_held<float>(runs, other, into_held)
                                              : convert_held<int32_t>(runs, other, into_held);
  };
  const auto has_runs = [&](const Move& m) {
    return (into_held ? m.from_column_stride : m.to_column_stride) == 1;
  };
  const Move m = has_runs(block) ? block : flipped(block);
  const bool joins = (into_held ? m.from_row_stride : m.to_row_stride) == m.columns;
  if (m.from_column_stride == 1 && m.to_column_stride == 1 && m.columns >= kLanes)
    return convert_runs(m);
  if (!has_runs(m) || (joins ? m.rows : 1) * m.columns < kLanes) return convert_runs(block);

  constexpr int64_t kTile = 2048;
  HWY_ALIGN std::array<float, kTile> tile;
  const int64_t width = std::min(m.columns, kTile / std::min<int64_t>(m.rows, 16) / 16 * 16);
  const int64_t height = kTile / width;
  for (int64_t left = 0; left < m.columns; left += width) {
    for (int64_t top = 0; top < m.rows; top += height) {
      const int64_t rows = std::min(height, m.rows - top);
      const int64_t columns = std::min(width, m.columns - left);
      const void* source =
          element_at(m.from, from, top * m.from_row_stride + left * m.from_column_stride);
      void* target = element_at(m.to, to, top * m.to_row_stride + left * m.to_column_stride);
      const Move in{rows,        columns, source, m.from_row_stride, m.from_column_stride,
                    tile.data(), columns};
      const Move out{rows, columns, tile.data(),     columns,
                     1,    target,  m.to_row_stride, m.to_column_stride};
      into_held ? convert_runs(joined(in)) : HWY_NAMESPACE::move(in);
      into_held ? HWY_NAMESPACE::move(out) : convert_runs(joined(out));
    }
  }
}

void flush_subnormals(float* values, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = std::abs(values[i]) < std::numeric_limits<float>::min() ? 0 : values[i];
  }
}

void blend(const float* a, const float* b, float weight, float* to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes) {
    const int64_t rest = count - i;
    store_first(blended(Tag(), load_first(a + i, rest), load_first(b + i, rest), weight), to + i,
                rest);
  }
}

void blend_pixels(const float* from, const Between* places, int64_t count, int64_t channels,
                  float* to, int64_t to_stride) {
  if (channels >= kLanes)
    return blend_pixels_by<kLanes>(from, places, count, channels, to, to_stride);
  if (channels >= 4) return blend_pixels_by<4>(from, places, count, channels, to, to_stride);
  if (channels == 1) return blend_pixels_by<1>(from, places, count, 1, to, to_stride);
  blend_pixels_by<2>(from, places, count, channels == 3 ? 3 : 2, to, to_stride);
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
