#include "cpu/simd/slide.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/slide.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = Slide::Kind;

// Enough independent sums to fill two multiply-add units, with registers left for 7 weights.
constexpr int kPixels = 8;
using Sums = std::array<Vector, kPixels>;

template <Kind K>
constexpr bool kWeighs = K == Kind::weighted || K == Kind::grouped;

template <Kind K>
HWY_INLINE Vector combined(Vector sum, Vector x, Vector weight) {
  if constexpr (kWeighs<K>) return hn::MulAdd(x, weight, sum);
  if constexpr (K == Kind::max) return larger(sum, x);
  if constexpr (K == Kind::average) return sum + x;
  return hn::MulAdd(x, x, sum);
}

// With fewer channels than lanes, every access is partial.
template <bool Narrow>
HWY_INLINE Vector load_channels(const Slide& s, const float* from) {
  return Narrow ? load_first(from, s.channels) : load(from);
}

// Adds `Taps` neighbouring taps, for which each input is loaded once. Bit j of `inside` tells
// whether the j-th input lies in the picture.
template <Kind K, int Taps, int Stride, bool Narrow>
HWY_INLINE void add_taps(const Slide& s, const float* input, int64_t step, uint32_t inside,
                         const float* weights, Sums& sums) {
  std::array<Vector, Taps> factors;
  PIPPIN_UNROLL for (int tap = 0; tap < Taps; ++tap) {
    factors[tap] = kWeighs<K> ? load_channels<Narrow>(s, weights + tap * s.tap_stride) : zero();
  }
  PIPPIN_UNROLL for (int j = 0; j < (kPixels - 1) * Stride + Taps; ++j, input += step) {
    if (HWY_UNLIKELY((inside & (1U << j)) == 0)) continue;
    const Vector x = K == Kind::grouped ? splat(*input) : load_channels<Narrow>(s, input);
    PIPPIN_UNROLL for (int tap = 0; tap < Taps; ++tap) {
      const int shift = j - tap;
      if (shift >= 0 && shift % Stride == 0 && shift / Stride < kPixels) {
        sums[shift / Stride] = combined<K>(sums[shift / Stride], x, factors[tap]);
      }
    }
  }
}

// Of `count` columns, `step` apart from `first` on, those that lie in [0, width).
std::pair<int64_t, int64_t> columns_inside(int64_t first, int64_t step, int64_t count,
                                           int64_t width) {
  if (first >= 0 && first + (count - 1) * step < width) return {0, count};
  const int64_t begin = std::clamp<int64_t>(ceil_div(-first, step), 0, count);
  return {begin, std::clamp(ceil_div(width - first, step), begin, count)};
}

uint32_t bits_inside(int64_t first, int64_t step, int64_t count, int64_t width) {
  const auto [begin, end] = columns_inside(first, step, count, width);
  return (1U << end) - (1U << begin);
}

// What each pooled pixel is multiplied by; 0 if its window misses the picture.
std::array<float, kPixels> pool_factors(const Slide& s, int64_t column) {
  std::array<float, kPixels> factors{};
  if (s.rows > 0 && column >= 0 &&
      column + (kPixels - 1) * s.window.stride + s.window.span() <= s.width) {
    factors.fill(1 / static_cast<float>(s.divisor > 0 ? s.divisor : s.window.size * s.rows));
    return factors;
  }
  for (int i = 0; i < kPixels; ++i, column += s.window.stride) {
    const auto [begin, end] = columns_inside(column, s.window.dilation, s.window.size, s.width);
    const int64_t taps = (end - begin) * s.rows;
    if (taps > 0) factors[i] = 1 / static_cast<float>(s.divisor > 0 ? s.divisor : taps);
  }
  return factors;
}

template <Kind K>
HWY_INLINE Vector pooled(Vector sum, float factor) {
  if constexpr (K == Kind::max) return factor > 0 ? sum : zero();
  if constexpr (K == Kind::average) return sum * splat(factor);
  return hn::Sqrt(sum);
}

template <Kind K, bool Narrow>
HWY_INLINE void finish_pixels(const Slide& s, Sums& sums, const std::array<float, kPixels>& factors,
                              int64_t x, int64_t c) {
  const int64_t pixels = s.last - x;
  if constexpr (kWeighs<K>) {
    PIPPIN_UNROLL for (int i = 0; i < kPixels; ++i) {
      if (s.addend == nullptr || i >= pixels) break;
      sums[i] += load_channels<Narrow>(s, s.addend + (x + i) * s.addend_stride + c);
    }
    activate(sums, s.activation);
  }
  float* output = s.output + x * s.output_stride + c;
  PIPPIN_UNROLL for (int i = 0; i < kPixels; ++i, output += s.output_stride) {
    if (i >= pixels) break;
    store_first(kWeighs<K> ? sums[i] : pooled<K>(sums[i], factors[i]), output,
                Narrow ? s.channels : kLanes);
  }
}

// `Taps` is the window's width, or 1 for any width, stride and dilation.
template <Kind K, int Taps = 1, int Stride = 1, bool Narrow = false>
HWY_NOINLINE void slide_row(const Slide s) {
  const ops::Window& window = s.window;
  const int64_t step = Taps == 1 ? window.stride : 1;
  const int64_t padded_channels = round_up(s.channels, kLanes);
  const int64_t turns = Taps == 1 ? window.size : 1;
  for (int64_t x = s.first; x < s.last; x += kPixels) {
    const int64_t pixels = std::min<int64_t>(kPixels, s.last - x);
    const int64_t column = x * window.stride - window.pad_begin;
    const int64_t inputs = (pixels - 1) * Stride + Taps;
    const uint32_t first_inside = bits_inside(column, step, inputs, s.width);
    std::array<float, kPixels> factors{};
    if constexpr (!kWeighs<K>) factors = pool_factors(s, column);

    for (int64_t channel = 0; channel < s.channels; channel += kLanes) {
      // The last vector goes back over channels that are done, and so stays inside.
      const int64_t c = Narrow ? 0 : std::min(channel, s.channels - kLanes);
      const auto [begin, end] =
          K == Kind::grouped ? s.groups.reach(c, kLanes) : std::pair(c, c + 1);
      Sums sums;
      const Vector start = kWeighs<K> ? load_channels<Narrow>(s, s.bias + c)
                                      : splat(K == Kind::max ? -HUGE_VALF : 0);
      PIPPIN_UNROLL for (Vector& sum : sums) sum = start;
      for (int64_t turn = 0; turn < turns; ++turn) {
        const int64_t first = column + turn * window.dilation;
        const uint32_t inside =
            turn == 0 ? first_inside : bits_inside(first, step, inputs, s.width);
        for (int64_t row = 0; row < s.rows; ++row) {
          const float* input = s.input + row * s.row_stride + first * s.pixel_stride;
          const float* weights = kWeighs<K>
                                     ? s.weights + (row * window.size + turn) * s.tap_stride +
                                           (K == Kind::grouped ? channel : c)
                                     : nullptr;
          for (int64_t i = begin; i < end;
               ++i, weights += K == Kind::grouped ? padded_channels : 0) {
            add_taps<K, Taps, Stride, Narrow>(s, input + i, step * s.pixel_stride, inside, weights,
                                              sums);
          }
        }
      }
      finish_pixels<K, Narrow>(s, sums, factors, x, c);
    }
  }
}

// A filter of up to 3 by 3 fits the registers. Each input column is then loaded once, and added to
// the outputs that are under way.
template <int Stride>
HWY_NOINLINE void roll_filter(const Slide s) {
  constexpr int64_t kStretch = 64;  // Its lines stay in the first cache for the next channels.
  const int64_t second_row = s.rows > 1 ? s.row_stride : 0;
  const int64_t third_row = s.rows > 2 ? 2 * s.row_stride : 0;
  for (int64_t first = s.first; first < s.last; first += kStretch) {
    const int64_t count = std::min(kStretch, s.last - first);
    for (int64_t channel = 0; channel < s.channels; channel += kLanes) {
      const int64_t c = std::min(channel, s.channels - kLanes);
      std::array<Vector, 9> weights;
      PIPPIN_UNROLL for (int tap = 0; tap < 9; ++tap) {
        weights[tap] = tap / 3 < s.rows ? load(s.weights + tap * s.tap_stride + c) : zero();
      }
      int64_t column = first * Stride - s.window.pad_begin;
      const float* input = s.input + column * s.pixel_stride + c;
      // Adds the next column, times a tap of the filter, to each sum that is given.
      const auto add_column = [&](Vector* left, Vector* middle, Vector* right) HWY_ATTR {
        if (HWY_LIKELY(static_cast<uint64_t>(column) < static_cast<uint64_t>(s.width))) {
          PIPPIN_UNROLL for (int row = 0; row < 3; ++row) {
            const Vector x = load(input + (row == 0 ? 0 : row == 1 ? second_row : third_row));
            if (left != nullptr) *left = hn::MulAdd(x, weights[3 * row], *left);
            if (middle != nullptr) *middle = hn::MulAdd(x, weights[3 * row + 1], *middle);
            if (right != nullptr) *right = hn::MulAdd(x, weights[3 * row + 2], *right);
          }
        }
        ++column;
        input += s.pixel_stride;
      };

      Vector now = load(s.bias + c);
      Vector next = now;
      add_column(&now, nullptr, nullptr);
      if (Stride == 1) add_column(&next, &now, nullptr);
      float* output = s.output + first * s.output_stride + c;
      for (int64_t i = 0; i < count; ++i, output += s.output_stride) {
        Vector fresh = load(s.bias + c);
        if (Stride == 2) add_column(nullptr, &now, nullptr);
        add_column(&fresh, Stride == 1 ? &next : nullptr, &now);
        store(clamped(now, s.activation), output);
        now = Stride == 1 ? next : fresh;
        next = fresh;
      }
    }
  }
}

template <Kind K>
void slide_any(const Slide& s) {
  if constexpr (K != Kind::grouped) {
    if (s.channels < kLanes) return slide_row<K, 1, 1, true>(s);
  }
  const auto is = [&](int64_t size, int64_t stride) {
    return s.window.size == size && s.window.stride == stride && s.window.dilation == 1;
  };
  if (K == Kind::weighted && s.rows >= 1 && s.rows <= 3 && s.addend == nullptr &&
      s.activation.slope == 1) {
    if (is(3, 1)) return roll_filter<1>(s);
    if (is(3, 2)) return roll_filter<2>(s);
  }
  if constexpr (K != Kind::l2) {
    if (is(3, 1)) return slide_row<K, 3, 1>(s);
    if (is(3, 2)) return slide_row<K, 3, 2>(s);
  }
  if constexpr (K == Kind::weighted) {
    if (is(5, 1)) return slide_row<K, 5, 1>(s);
    if (is(5, 2)) return slide_row<K, 5, 2>(s);
    if (is(7, 1)) return slide_row<K, 7, 1>(s);
  }
  slide_row<K>(s);
}

}  // namespace

void slide(const Slide& row) {
  switch (row.kind) {
    case Kind::weighted:
      return slide_any<Kind::weighted>(row);
    case Kind::grouped:
      return slide_any<Kind::grouped>(row);
    case Kind::max:
      return slide_any<Kind::max>(row);
    case Kind::average:
      return slide_any<Kind::average>(row);
    case Kind::l2:
      return slide_any<Kind::l2>(row);
  }
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(slide);

void slide(const Slide& row) { HWY_DYNAMIC_DISPATCH(slide)(row); }

}  // namespace pippin::cpu::simd
#endif
