#pragma once

#include <cstdint>

#include "ops/activation.h"
#include "ops/window.h"

namespace pippin::cpu::simd {

/// One output row of a window that treats each channel alone. Channels are innermost.
struct Slide {
  enum class Kind : uint8_t { weighted, max, average, l2 };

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

  // For `weighted`.
  const float* weights = nullptr;  ///< For the taps from that first row on.
  int64_t tap_stride = 0;
  const float* bias = nullptr;
  const float* addend = nullptr;
  int64_t addend_stride = 0;
  ops::Activation activation;

  /// For `average`; 0 to divide by the taps inside the picture.
  int64_t divisor = 0;
};

void slide(const Slide& row);

}  // namespace pippin::cpu::simd
