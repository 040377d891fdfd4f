#pragma once

#include <cstdint>

#include "ops/scatter.h"

// Routines of the primitives that pick, order and draw elements. Runs are without gaps.
namespace pippin::cpu::simd {

/// to[i] = from[position(indices[i], size) * row_stride + i * column_stride], on 4-byte elements.
struct Pick {
  const void* from = nullptr;
  int64_t size = 0;
  int64_t row_stride = 1;
  int64_t column_stride = 0;
  const int32_t* indices = nullptr;
  void* to = nullptr;
  int64_t count = 0;
};

void pick(const Pick& run);

/// to[i] = combine(mode, old[i], updates[i]); `to` may be `old`.
void combine(ops::Scatter::Mode mode, bool integers, const void* old, const void* updates, void* to,
             int64_t count);

/// The elements of `ops::Random` from flat index `first` on.
void draw(uint32_t seed, uint32_t stream, int64_t first, float* to, int64_t count);

/// Sets to -1 the class of each later box that box `kept` suppresses.
void suppress(const float* boxes, int64_t count, int64_t kept, float threshold, int32_t* classes);

}  // namespace pippin::cpu::simd
