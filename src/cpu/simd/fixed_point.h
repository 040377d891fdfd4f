#pragma once

#include "cpu/simd/coded.h"

// One row times linear codes, in integers: turning each code into a float would take longer than
// reading it from memory.
namespace pippin::cpu::simd {

/// Some neighbouring elements of a row, as whole multiples of `unit`, in one or two digits of 16
/// bits. With one digit a sum of products is off by less than if the elements were float16, and
/// with two by less than float32's rounding.
struct FixedPiece {
  static constexpr int kSize = 32;

  float unit;
  float sum;
  /// Each word holds an element, and the one half a word of codes further on.
  std::array<std::array<int32_t, kSize>, 2> digits;
};

/// Each block of a panel is cut into pieces.
constexpr int64_t fixed_pieces(int64_t depth, int64_t block_depth) {
  return depth / block_depth * ((block_depth + FixedPiece::kSize - 1) / FixedPiece::kSize);
}

void to_fixed_point(const CodedPanel& panel, const float* x, int digits, FixedPiece* pieces);

/// As `multiply_row`.
void multiply_fixed_row(std::span<const CodedPanel> panels, const FixedPiece* x, int digits,
                        RowSums* sums);

}  // namespace pippin::cpu::simd
