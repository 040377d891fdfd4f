#include "cpu/simd/winograd.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

template <int Size>
using Line = std::array<Vector, Size>;

// Every factor is known when the loops are unrolled, so the ones cost no multiplication.
HWY_INLINE Vector plus_times(Vector sum, double factor, Vector x) {
  if (factor == 1) return sum + x;
  if (factor == -1) return sum - x;
  return hn::MulAdd(splat(static_cast<float>(factor)), x, sum);
}

// The polynomial without the pair `LeftOut`, applied to every other element from `first` on.
template <int Size, int LeftOut>
HWY_INLINE Vector weighted(const Line<Size>& x, int first) {
  constexpr std::array<double, 4> kFactors = winograd_polynomial(Size, LeftOut);
  constexpr int kDegree = Size / 2 - (LeftOut < 0 ? 1 : 2);
  Vector sum = x[first + 2 * kDegree];
  PIPPIN_UNROLL for (int i = 0; i < kDegree; ++i) {
    sum = plus_times(sum, kFactors[i], x[first + 2 * i]);
  }
  return sum;
}

template <int Size, int Pair = 0>
HWY_INLINE void input_line(const Line<Size>& x, float* to, int64_t stride) {
  if constexpr (Pair < Size / 2 - 1) {
    constexpr double kPoint = winograd_point(Size, Pair);
    const Vector even = weighted<Size, Pair>(x, 2);
    const Vector odd = weighted<Size, Pair>(x, 1);
    store(plus_times(even, kPoint, odd), to + (2 * Pair + 1) * stride);
    store(plus_times(even, -kPoint, odd), to + (2 * Pair + 2) * stride);
    input_line<Size, Pair + 1>(x, to, stride);
  } else {
    store(weighted<Size, -1>(x, 0), to);
    store(weighted<Size, -1>(x, 1), to + (Size - 1) * stride);
  }
}

template <int Size>
HWY_INLINE Line<Size> load_line(const float* from, int64_t stride) {
  Line<Size> line;
  PIPPIN_UNROLL for (int i = 0; i < Size; ++i) line[i] = load(from + i * stride);
  return line;
}

template <int Size>
void input_tile(const WinogradInput tile) {
  alignas(Vector) std::array<float, Size * Size * kLanes> half;
  for (int64_t c = 0; c < tile.channels; c += kLanes) {
    if (tile.is_line) {
      input_line<Size>(load_line<Size>(tile.pixels + c, tile.pixel_stride), tile.transformed + c,
                       tile.position_stride);
      continue;
    }
    _Pragma("GCC unroll 1") for (int y = 0; y < Size; ++y) {
      input_line<Size>(load_line<Size>(tile.pixels + y * tile.row_stride + c, tile.pixel_stride),
                       &half[y * kLanes], Size * kLanes);
    }
    _Pragma("GCC unroll 1") for (int x = 0; x < Size; ++x) {
      input_line<Size>(load_line<Size>(&half[x * Size * kLanes], kLanes),
                       tile.transformed + x * tile.position_stride + c,
                       Size * tile.position_stride);
    }
  }
}

template <int Size, int Outputs>
HWY_INLINE Line<Outputs> output_line(const Line<Size>& x, Vector bias, bool biased) {
  Line<Outputs> y;
  y[0] = biased ? x[0] + bias : x[0];
  PIPPIN_UNROLL for (int pair = 0; pair < Size / 2 - 1; ++pair) {
    const Vector sum = x[2 * pair + 1] + x[2 * pair + 2];
    const Vector difference = x[2 * pair + 1] - x[2 * pair + 2];
    double power = 1;
    PIPPIN_UNROLL for (int i = 0; i < Outputs; ++i, power *= winograd_point(Size, pair)) {
      const Vector term = i % 2 == 0 ? sum : difference;
      if (i == 0 || pair > 0) {
        y[i] = plus_times(y[i], power, term);
      } else if (biased) {
        y[i] = plus_times(bias, power, term);
      } else {
        y[i] = power == 1 ? term : splat(static_cast<float>(power)) * term;
      }
    }
  }
  y[Outputs - 1] += x[Size - 1];
  return y;
}

// For the rows at a picture's right edge, and the last channels.
template <int Outputs>
HWY_INLINE void store_part(const WinogradOutput& tile, Line<Outputs>& row, int64_t y, int64_t c) {
  const int64_t count = tile.channels - c;
  if (tile.addend != nullptr) {
    const float* addend = tile.addend + y * tile.addend_row_stride + c;
    PIPPIN_UNROLL for (int x = 0; x < Outputs; ++x) {
      if (x < tile.columns) row[x] += load_first(addend + x * tile.addend_pixel_stride, count);
    }
  }
  activate(row, tile.activation);
  float* pixels = tile.pixels + y * tile.row_stride + c;
  PIPPIN_UNROLL for (int x = 0; x < Outputs; ++x) {
    if (x < tile.columns) store_first(row[x], pixels + x * tile.pixel_stride, count);
  }
}

template <int Size, int Outputs>
void output_tile(const WinogradOutput& described) {
  const WinogradOutput tile = described;  // A copy, which the stores can't be taken to change.
  const bool whole_rows = tile.columns == Outputs;
  const bool activates = !tile.activation.is_identity();
  alignas(Vector) std::array<float, Outputs * Size * kLanes> half;
  for (int64_t c = 0; c < tile.channels; c += kLanes) {
    if (tile.is_line) {
      PIPPIN_UNROLL for (int x = 0; x < Size; ++x)
          store(load(tile.transformed + x * tile.position_stride + c), &half[x * kLanes]);
    } else {
      _Pragma("GCC unroll 1") for (int x = 0; x < Size; ++x) {
        const Line<Outputs> column = output_line<Size, Outputs>(
            load_line<Size>(tile.transformed + x * tile.position_stride + c,
                            Size * tile.position_stride),
            zero(), false);
        PIPPIN_UNROLL for (int y = 0; y < Outputs; ++y) {
          store(column[y], &half[(y * Size + x) * kLanes]);
        }
      }
    }
    const Vector bias = load_first(tile.bias + c, tile.channels - c);
    _Pragma("GCC unroll 1") for (int64_t y = 0; y < tile.rows; ++y) {
      Line<Outputs> row =
          output_line<Size, Outputs>(load_line<Size>(&half[y * Size * kLanes], kLanes), bias, true);
      if (!whole_rows || c + kLanes > tile.channels) {
        store_part<Outputs>(tile, row, y, c);
        continue;
      }
      if (tile.addend != nullptr) {
        const float* addend = tile.addend + y * tile.addend_row_stride + c;
        PIPPIN_UNROLL for (int x = 0; x < Outputs; ++x) {
          row[x] += load(addend + x * tile.addend_pixel_stride);
        }
      }
      if (activates) activate(row, tile.activation);
      float* pixels = tile.pixels + y * tile.row_stride + c;
      PIPPIN_UNROLL for (int x = 0; x < Outputs; ++x) store(row[x], pixels + x * tile.pixel_stride);
    }
  }
}

template <int Size, int Outputs = std::min(Size - 1, kMaxWinogradOutputs)>
void output_tile_of_size(const WinogradOutput& tile) {
  if constexpr (Outputs > 2) {
    if (tile.outputs < Outputs) return output_tile_of_size<Size, Outputs - 1>(tile);
  }
  output_tile<Size, Outputs>(tile);
}

}  // namespace

void transform_input(const WinogradInput& tile) {
  if (tile.size == 4) return input_tile<4>(tile);
  if (tile.size == 6) return input_tile<6>(tile);
  input_tile<8>(tile);
}

void transform_output(const WinogradOutput& tile) {
  if (tile.size == 4) return output_tile_of_size<4>(tile);
  if (tile.size == 6) return output_tile_of_size<6>(tile);
  output_tile_of_size<8>(tile);
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(transform_input);
HWY_EXPORT(transform_output);

void transform_input(const WinogradInput& tile) { HWY_DYNAMIC_DISPATCH(transform_input)(tile); }
void transform_output(const WinogradOutput& tile) { HWY_DYNAMIC_DISPATCH(transform_output)(tile); }

}  // namespace pippin::cpu::simd
#endif
