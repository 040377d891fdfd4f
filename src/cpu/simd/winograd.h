#pragma once

#include <array>
#include <cstdint>

#include "ops/activation.h"

// Winograd's minimal filtering: a square of `size` inputs, transformed, times a transformed filter,
// transformed back, gives `size - taps + 1` outputs along each axis. The transforms evaluate
// polynomials at 0, at pairs of points ±p, and at infinity, in that order.
namespace pippin::cpu::simd {

inline constexpr int kMaxWinogradSize = 8;
/// Seven outputs would round up to eight times as badly in a whole network.
inline constexpr int kMaxWinogradOutputs = 6;

/// The points p for a size of 4, 6 or 8. Points near ±1 and in reciprocal pairs round the least.
constexpr double winograd_point(int size, int pair) {
  constexpr std::array<double, 3> kOfEight{1, 2, 0.5};
  constexpr std::array<double, 2> kOfSix{0.70710678118654752, 1.4142135623730950};
  return size == 6 ? kOfSix[pair] : kOfEight[pair];
}

/// The coefficients, by power of x², of the product of (x² - p²) over all pairs but `left_out`.
constexpr std::array<double, 4> winograd_polynomial(int size, int left_out = -1) {
  std::array<double, 4> product{1};
  for (int pair = 0; pair < size / 2 - 1; ++pair) {
    if (pair == left_out) continue;
    const double square = winograd_point(size, pair) * winograd_point(size, pair);
    for (int i = 3; i >= 0; --i) product[i] = (i > 0 ? product[i - 1] : 0) - square * product[i];
  }
  return product;
}

/// One square, or one row, of inputs. Channels are read and written in whole vectors.
struct WinogradInput {
  int size = 0;
  bool is_line = false;
  int64_t channels = 0;
  const float* pixels = nullptr;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  float* transformed = nullptr;
  int64_t position_stride = 0;
};

void transform_input(const WinogradInput& tile);

/// One square or row of outputs, of which only the first `rows` and `columns` are written.
struct WinogradOutput {
  int size = 0;
  bool is_line = false;
  int outputs = 0;
  int64_t channels = 0;
  const float* transformed = nullptr;  ///< Read in whole vectors.
  int64_t position_stride = 0;
  const float* bias = nullptr;
  float* pixels = nullptr;
  int64_t row_stride = 0;
  int64_t pixel_stride = 0;
  const float* addend = nullptr;
  int64_t addend_row_stride = 0;
  int64_t addend_pixel_stride = 0;
  ops::Activation activation;
  int64_t rows = 0;
  int64_t columns = 0;
};

void transform_output(const WinogradOutput& tile);

}  // namespace pippin::cpu::simd
