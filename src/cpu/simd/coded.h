#pragma once

#include <cstdint>

#include "graph/coded.h"

namespace pippin::cpu::simd {

inline constexpr int kMaxTableEntries = 16;

/// A panel of weights in the form that they are stored in.
///
/// Floats lie as (depth, stride). Other codes have 2, 4 or 8 bits and no sign, and fill 32-bit
/// words from the low end along the depth; the words lie as (depth / codes per word, stride).
struct CodedPanel {
  graph::Coding::Kind kind{};
  int bits = 32;
  int64_t depth = 0;
  int64_t stride = 0;  ///< Whole vectors.
  const void* codes = nullptr;
  /// Linear: (depth / block_depth, scale and offset, stride). Tables: one for each vector.
  const float* parameters = nullptr;
  int64_t block_depth = 0;
};

/// Writes `count` rows from `first` on as floats. Both are whole words.
void expand(const CodedPanel& panel, int64_t first, int64_t count, float* to);

/// Gives `x` the form that `multiply_row` wants for linear codes: depth + depth / block_depth
/// floats.
void prepare_row(const CodedPanel& panel, const float* x, float* prepared);

/// sums = x @ panel, at the speed of reading the codes.
void multiply_row(const CodedPanel& panel, const float* x, float* sums);

}  // namespace pippin::cpu::simd
