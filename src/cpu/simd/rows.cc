#include "cpu/simd/rows.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/simd/rows.cc"
#include <hwy/foreach_target.h>

#include "cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace pippin::cpu::simd::HWY_NAMESPACE {
namespace {

using Kind = ops::Reduce::Kind;

// Float sums stay this short, and are added up in double.
constexpr int64_t kPiece = 2048;

// Folds a row into one vector; elements past its end count as `filler`. Four vectors go side by
// side, since each step waits for the one before it.
template <class Step, class Join>
HWY_INLINE Vector fold(const float* x, int64_t length, float start, float filler, const Step& step,
                       const Join& join) {
  std::array<Vector, 4> parts{splat(start), splat(start), splat(start), splat(start)};
  int64_t i = 0;
  for (; i + 4 * kLanes <= length; i += 4 * kLanes) {
    PIPPIN_UNROLL for (int j = 0; j < 4; ++j) parts[j] = step(parts[j], load(x + i + j * kLanes));
  }
  for (; i < length; i += kLanes) parts[0] = step(parts[0], load_first(x + i, length - i, filler));
  return join(join(parts[0], parts[1]), join(parts[2], parts[3]));
}

// The sum of (x - centre) or of its square.
template <bool Squared>
HWY_INLINE double total(const float* x, int64_t length, float centre) {
  const auto step = [centre](Vector sum, Vector value) HWY_ATTR {
    const Vector distance = value - splat(centre);
    return Squared ? hn::MulAdd(distance, distance, sum) : sum + distance;
  };
  const auto join = [](Vector a, Vector b) HWY_ATTR { return a + b; };
  double sum = 0;
  for (int64_t i = 0; i < length; i += kPiece) {
    sum += sum_of(fold(x + i, std::min(kPiece, length - i), 0, centre, step, join));
  }
  return sum;
}

// The largest of sign * x; NaN if there is one.
HWY_INLINE float largest(const float* x, int64_t length, float sign) {
  const auto step = [sign](Vector a, Vector b) HWY_ATTR { return larger(a, b * splat(sign)); };
  const auto join = [](Vector a, Vector b) HWY_ATTR { return larger(a, b); };
  const Vector best = fold(x, length, -HUGE_VALF, -sign * HUGE_VALF, step, join);
  if (!hn::AllFalse(Tag(), hn::IsNaN(best))) return NAN;
  return hn::GetLane(hn::MaxOfLanes(Tag(), best));
}

HWY_INLINE int64_t position_of(const float* x, int64_t length, float value) {
  for (int64_t i = 0; i < length; i += kLanes) {
    const Vector part = load_first(x + i, length - i);
    const intptr_t lane =
        hn::FindFirstTrue(Tag(), hn::Or(hn::Eq(part, splat(value)), hn::IsNaN(part)));
    if (lane >= 0) return i + lane;
  }
  return 0;
}

HWY_INLINE void shift_and_scale(const float* x, int64_t length, float centre, float factor,
                                float* y) {
  int64_t i = 0;
  for (; i + kLanes <= length; i += kLanes)
    store((load(x + i) - splat(centre)) * splat(factor), y + i);
  if (i < length)
    store_first((load_first(x + i, length - i) - splat(centre)) * splat(factor), y + i, length - i);
}

double reduced(const float* x, int64_t length, Kind kind) {
  const auto times = [](Vector a, Vector b) HWY_ATTR { return a * b; };
  const float sign = kind == Kind::max || kind == Kind::argmax ? 1 : -1;
  switch (kind) {
    case Kind::sum:
      return total<false>(x, length, 0);
    case Kind::mean:
      return total<false>(x, length, 0) / static_cast<double>(length);
    case Kind::product: {
      double product = 1;
      for (const float lane : lanes_of(fold(x, length, 1, 1, times, times))) product *= lane;
      return product;
    }
    case Kind::max:
    case Kind::min:
      return sign * largest(x, length, sign);
    default:
      return static_cast<double>(position_of(x, length, sign * largest(x, length, sign)));
  }
}

double reduced(const int32_t* x, int64_t length, Kind kind) {
  if (kind == Kind::product) {
    double product = 1;
    for (int64_t i = 0; i < length; ++i) product *= x[i];
    return product;
  }
  int64_t sum = 0;
  int32_t low = INT32_MAX;
  int32_t high = INT32_MIN;
  for (int64_t i = 0; i < length; ++i) {
    sum += x[i];
    low = std::min(low, x[i]);
    high = std::max(high, x[i]);
  }
  if (kind == Kind::sum) return static_cast<double>(sum);
  if (kind == Kind::mean) return static_cast<double>(sum) / static_cast<double>(length);
  if (kind == Kind::max || kind == Kind::min) return kind == Kind::max ? high : low;
  return static_cast<double>(std::find(x, x + length, kind == Kind::argmax ? high : low) - x);
}

// Takes in the statistics of `count` more pixels. It leaves the tally's count to the caller.
template <class T>
HWY_INLINE void join(const T* HWY_RESTRICT means, const T* HWY_RESTRICT squares, double count,
                     int64_t channels, const Tally& tally) {
  const double seen = tally.count;
  const double share = count / (seen + count);
  double* HWY_RESTRICT joint_means = tally.means;
  double* HWY_RESTRICT joint_squares = tally.squares;
  for (int64_t c = 0; c < channels; ++c) {
    const double distance = means[c] - joint_means[c];
    joint_squares[c] += squares[c] + distance * distance * seen * share;
    // Not mean + distance * share, which would turn an infinite mean into NaN.
    joint_means[c] = joint_means[c] * (1 - share) + means[c] * share;
  }
}

// The mean and the squared distances from it, of a few pixels that stay in the first cache.
HWY_INLINE void measure_piece(const float* x, int64_t count, int64_t stride, int64_t channels,
                              float* means, float* squares) {
  const auto over_pixels = [&](const auto& step) HWY_ATTR {
    std::array<Vector, 4> parts{zero(), zero(), zero(), zero()};
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      PIPPIN_UNROLL for (int j = 0; j < 4; ++j) parts[j] =
          step(parts[j], load_first(x + (i + j) * stride, channels));
    }
    for (; i < count; ++i) parts[0] = step(parts[0], load_first(x + i * stride, channels));
    return (parts[0] + parts[1]) + (parts[2] + parts[3]);
  };
  const Vector mean = over_pixels([](Vector sum, Vector value) HWY_ATTR { return sum + value; }) /
                      splat(static_cast<float>(count));
  store(mean, means);
  store(over_pixels([&](Vector sum, Vector value)
                        HWY_ATTR { return hn::MulAdd(value - mean, value - mean, sum); }),
        squares);
}

}  // namespace

void softmax(const Rows& rows) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* x = static_cast<const float*>(rows.input) + row * rows.input_stride;
    float* y = static_cast<float*>(rows.output) + row * rows.output_stride;
    const int64_t length = rows.length;
    // A NaN that the maximum drops still reaches the sum.
    const auto most = [](Vector a, Vector b) HWY_ATTR { return hn::Max(a, b); };
    const Vector top = hn::MaxOfLanes(Tag(), fold(x, length, -HUGE_VALF, -HUGE_VALF, most, most));
    double sum = 0;
    for (int64_t first = 0; first < length; first += kPiece) {
      const int64_t last = std::min(first + kPiece, length);
      Vector sums = zero();
      int64_t i = first;
      for (; i + kLanes <= last; i += kLanes) {
        const Vector power = exp(load(x + i) - top).v;
        store(power, y + i);
        sums += power;
      }
      if (i < last) {
        const Vector power = exp(load_first(x + i, last - i, -HUGE_VALF) - top).v;
        store_first(power, y + i, last - i);
        sums += power;
      }
      sum += sum_of(sums);
    }
    shift_and_scale(y, length, 0, static_cast<float>(1 / sum), y);
  }
}

void normalize(const Rows& rows, float epsilon) {
  const auto length = static_cast<double>(rows.length);
  for (int64_t row = 0; row < rows.count; ++row) {
    const float* x = static_cast<const float*>(rows.input) + row * rows.input_stride;
    const auto mean = static_cast<float>(x[0] + total<false>(x, rows.length, x[0]) / length);
    const double variance = total<true>(x, rows.length, mean) / length;
    shift_and_scale(x, rows.length, mean, static_cast<float>(1 / std::sqrt(variance + epsilon)),
                    static_cast<float*>(rows.output) + row * rows.output_stride);
  }
}

void reduce(const Rows& rows, Kind kind, bool integers) {
  for (int64_t row = 0; row < rows.count; ++row) {
    const int64_t first = row * rows.input_stride;
    const double result =
        integers ? reduced(static_cast<const int32_t*>(rows.input) + first, rows.length, kind)
                 : reduced(static_cast<const float*>(rows.input) + first, rows.length, kind);
    if (integers || kind == Kind::argmax || kind == Kind::argmin) {
      static_cast<int32_t*>(rows.output)[row * rows.output_stride] = static_cast<int32_t>(
          std::isnan(result) ? 0 : std::clamp<double>(result, INT32_MIN, INT32_MAX));
    } else {
      static_cast<float*>(rows.output)[row * rows.output_stride] = static_cast<float>(result);
    }
  }
}

void add_pixels(const float* pixels, int64_t count, int64_t stride, int64_t channels,
                Tally& tally) {
  constexpr int64_t kPixels = 56;
  constexpr int64_t kChannels = 128;
  std::array<float, kChannels> means;
  std::array<float, kChannels> squares;
  for (int64_t first = 0; first < count; first += kPixels) {
    const int64_t piece = std::min(kPixels, count - first);
    for (int64_t group = 0; group < channels; group += kChannels) {
      const int64_t width = std::min(kChannels, channels - group);
      for (int64_t c = 0; c < width; c += kLanes) {
        measure_piece(pixels + first * stride + group + c, piece, stride, width - c, &means[c],
                      &squares[c]);
      }
      join(means.data(), squares.data(), static_cast<double>(piece), width,
           {tally.count, tally.means + group, tally.squares + group});
    }
    tally.count += static_cast<double>(piece);
  }
}

void add_tally(const Tally& part, int64_t channels, Tally& tally) {
  join(part.means, part.squares, part.count, channels, tally);
  tally.count += part.count;
}

}  // namespace pippin::cpu::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pippin::cpu::simd {

HWY_EXPORT(softmax);
HWY_EXPORT(normalize);
HWY_EXPORT(reduce);
HWY_EXPORT(add_pixels);
HWY_EXPORT(add_tally);

void softmax(const Rows& rows) { HWY_DYNAMIC_DISPATCH(softmax)(rows); }
void normalize(const Rows& rows, float epsilon) { HWY_DYNAMIC_DISPATCH(normalize)(rows, epsilon); }
void reduce(const Rows& rows, ops::Reduce::Kind kind, bool integers) {
  HWY_DYNAMIC_DISPATCH(reduce)(rows, kind, integers);
}
void add_pixels(const float* pixels, int64_t count, int64_t stride, int64_t channels,
                Tally& tally) {
  HWY_DYNAMIC_DISPATCH(add_pixels)(pixels, count, stride, channels, tally);
}
void add_tally(const Tally& part, int64_t channels, Tally& tally) {
  HWY_DYNAMIC_DISPATCH(add_tally)(part, channels, tally);
}

}  // namespace pippin::cpu::simd
#endif
