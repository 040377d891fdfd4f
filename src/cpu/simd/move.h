#pragma once

#include <cstdint>

#include "pippin/dtype.h"

// Routines that move elements. Strides are in elements.
namespace pippin::cpu::simd {

/// `rows` times `columns` elements, and where they are on either side.
struct Move {
  int64_t rows = 1;
  int64_t columns = 0;
  const void* from = nullptr;
  int64_t from_row_stride = 0;
  int64_t from_column_stride = 1;
  void* to = nullptr;
  int64_t to_row_stride = 0;
  int64_t to_column_stride = 1;
  bool streaming = false;  ///< May write past the caches; call `finish_streaming` afterwards.
};

/// Copies 4-byte elements. It beats `memcpy`, whose string instruction some processors run ten
/// times slower at unlucky distances.
void move(const Move& block);
void finish_streaming();

/// One of the types is float32 or int32. Floats become the nearest integer, and integers saturate.
void convert(const Move& block, DType from, DType to);

/// Cuts toward zero and saturates; NaN becomes 0.
void truncate(const float* from, int32_t* to, int64_t count);

/// Sets subnormal floats to zero: some processors multiply by them a hundred times slower.
void flush_subnormals(float* values, int64_t count);

/// to = a + (b - a) * weight.
void blend(const float* a, const float* b, float weight, float* to, int64_t count);

/// Where an output pixel lies between two input pixels, which are given as offsets.
struct Between {
  int64_t first;
  int64_t second;
  float weight;
};

/// Blends, for each output pixel, the channels of its two input pixels.
void blend_pixels(const float* from, const Between* places, int64_t count, int64_t channels,
                  float* to, int64_t to_stride);

}  // namespace pippin::cpu::simd
