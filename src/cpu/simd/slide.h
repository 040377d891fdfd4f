#pragma once

#include <cstdint>
#include <utility>

#include "ops/activation.h"
#include "ops/window.h"

namespace pippin::cpu::simd {

struct Groups {
  int64_t inputs = 1;  ///< Channels of each.
  int64_t outputs = 1;

  /// The input channels that the outputs [first, first + lanes) read.
  constexpr std::pair<int64_t, int64_t> reach(int64_t first, int64_t lanes) const {
    return {first / outputs * inputs, ((first + lanes - 1) / outputs + 1) * inputs};
  }
};

/// One output row of a window that treats each channel, or each group of them, alone. Channels are
/// innermost.
struct Slide {
  enum class Kind : uint8_t { weighted, grouped, max, average, l2 };

  Kind kind = Kind::weighted;
  int64_t channels = 0;
  ops::Window window;  ///< Along the row.
  int64_t first = 0;   ///< The output columns to make.
  int64_t last = 0;

  const float* input = nullptr;  ///< Column 0 of the first row of taps inside the picture.
  int64_t rows = 0;              ///< Rows of taps inside the picture.
  int64_t width = 0;
  int64_t row_stride = 0;  ///< Between rows of taps.
  int64_t pixel_stride = 0;

  float* output = nullptr;  ///< Column 0.
  int64_t output_stride = 0;

  // For `weighted` and `grouped`.
  const float* weights = nullptr;  ///< For the taps from that first row on.
  int64_t tap_stride = 0;
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  ops::Activation activation;

  /// For `grouped`, which makes all channels, at least a vector of them. A tap's weights lie as
  /// (input among a vector's `reach`, vector, lane).
  Groups groups;

  /// For `average`; 0 to divide by the taps inside the picture.
  int64_t divisor = 0;
};

void slide(const Slide& row);

}  // namespace pippin::cpu::simd
