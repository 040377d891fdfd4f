#pragma once

#include <cstdint>

// Floats rounded to bfloat16, in words that hold two neighbours along the depth of a product. The
// words are passed around as floats. An odd depth is filled up with a zero.
namespace pippin::cpu::simd {

constexpr int64_t pairs_in(int64_t depth) { return (depth + 1) / 2; }

/// Of a left side. The rows that it writes are `pairs_in(depth)` apart.
void pair_columns(const float* a, int64_t a_stride, int64_t rows, int64_t depth, float* to);

/// Of a panel (depth, stride) in whole vectors, in place.
void pair_rows(float* panel, int64_t depth, int64_t stride);

}  // namespace pippin::cpu::simd
