#pragma once

#include <array>
#include <cstdint>
#include <span>

namespace pippin::cpu::simd {

inline constexpr int kMaxTableEntries = 16;
/// A core reads four streams from memory half as fast again as one.
inline constexpr int kStreams = 4;

/// Of one row and one panel.
using RowSums = std::array<float, 64>;

/// A panel of weights in the form that they are stored in.
///
/// Floats and halves lie as (depth, stride). The others fill 32-bit words from the low end along
/// the depth, and the words lie as (depth / codes per word, stride). Linear codes and a table's
/// have 2, 4 or 8 bits and no sign. After each block of linear codes come a row of scales and one
/// of offsets.
struct CodedPanel {
  enum class Form : uint8_t { floats, halves, bfloat16, linear, table };

  Form form{};
  int bits = 32;
  int64_t depth = 0;
  int64_t stride = 0;  ///< Whole vectors.
  const void* codes = nullptr;
  const float* tables = nullptr;  ///< One for each vector.
  int64_t block_depth = 0;
};

/// Writes `count` rows from `first` on as floats. `first` begins a word.
void expand(const CodedPanel& panel, int64_t first, int64_t count, float* to);

/// sums = x @ panel for each panel, at the speed of reading the codes. The panels, at most
/// `kStreams`, differ only in their weights, and have no linear codes.
void multiply_row(std::span<const CodedPanel> panels, const float* x, RowSums* sums);

/// sums[i] = x . (row i of b), whose rows are `depth` long.
void dot_rows(const float* x, int64_t depth, const float* b, int64_t b_stride, int64_t count,
              float* sums);

}  // namespace pippin::cpu::simd
