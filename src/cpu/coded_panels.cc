#include "cpu/coded_panels.h"

#include <cstring>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "cpu/machine.h"
#include "cpu/simd/multiply.h"

namespace pippin::cpu {

using Kind = graph::Coding::Kind;

std::optional<PanelCoding> PanelCoding::of(const graph::Coding& coding, int64_t depth,
                                           int64_t columns, WeightOrder order) {
  PanelCoding result(depth);
  result.coding_ = coding;
  result.form_ = coding.kind == Kind::floats   ? Form::halves
                 : coding.kind == Kind::linear ? Form::linear
                                               : Form::table;
  result.columns_ = columns;
  result.order_ = order;
  if (coding.kind == Kind::floats) return coding.bits == 16 ? std::optional(result) : std::nullopt;

  // One block for all is the same whatever the matrix is taken to be.
  graph::Coding& own = result.coding_;
  if (own.block_columns == own.columns && own.block_rows * own.columns % depth == 0) {
    own.block_rows = own.block_rows * own.columns / depth;
    own.columns = own.block_columns = depth;
  }
  const bool fills_words =
      (own.bits == 8 || (!own.high_bits_first && (own.bits == 2 || own.bits == 4))) &&
      own.block_columns * own.bits % 32 == 0;
  const bool one_table_a_vector =
      own.bits <= 4 && !own.is_signed && own.block_columns == depth &&
      (own.block_rows >= columns || own.block_rows % simd::unit().lanes == 0);
  const bool suits = order.by_column && order.taps == 1 && own.columns == depth && fills_words &&
                     (own.kind == Kind::linear || one_table_a_vector);
  return suits ? std::optional(result) : std::nullopt;
}

std::string PanelCoding::name() const {
  if (form_ == Form::bfloat16) return " with bfloat16 weights";
  return is_plain() ? "" : fmt::format(" with {}-bit weights", coding_.bits);
}

int64_t PanelCoding::code_bytes(int64_t columns) const {
  return coding_.code_bytes((form_ == Form::bfloat16 ? round_up(depth_, 2) : depth_) * columns);
}

int64_t PanelCoding::bytes(int64_t columns) const {
  int64_t parameters = 0;
  if (coding_.kind == Kind::linear) parameters = depth_ / coding_.block_columns * 2 * columns;
  if (coding_.kind == Kind::table)
    parameters = columns / simd::unit().lanes * simd::kMaxTableEntries;
  return code_bytes(columns) + parameters * kFloatBytes;
}

simd::CodedPanel PanelCoding::panel(const std::byte* data, int64_t stride) const {
  const auto* tables =
      form_ == Form::table ? reinterpret_cast<const float*>(data + code_bytes(stride)) : nullptr;
  return {form_, coding_.bits, depth_, stride, data, tables, coding_.block_columns};
}

void PanelCoding::pack(const ArrayView& codes, const ArrayView& parameters, int64_t first,
                       int64_t count, int64_t stride, std::byte* to) const {
  const auto* from = static_cast<const std::byte*>(codes.data);
  std::memset(to, 0, bytes(stride));
  if (coding_.kind == Kind::floats)
    return pack_halves(from, first, count, stride, reinterpret_cast<uint16_t*>(to));

  // Flipping a field's top bit adds half its range.
  const uint32_t signs =
      coding_.is_signed ? UINT32_MAX / ((1U << coding_.bits) - 1) << (coding_.bits - 1) : 0;
  const int64_t words = code_bytes(1) / 4;
  const int64_t block_words = coding_.code_bytes(coding_.block_columns) / 4;
  for (int64_t column = 0; column < count; ++column) {
    const std::byte* source = from + (first + column) * words * 4;
    uint32_t* target = reinterpret_cast<uint32_t*>(to) + column;
    for (int64_t done = 0; done < words; done += block_words, target += 2 * stride) {
      for (int64_t i = 0; i < block_words; ++i, source += 4, target += stride) {
        std::memcpy(target, source, 4);
        *target ^= signs;
      }
    }
  }
  pack_parameters(static_cast<const float*>(parameters.data), first, count, stride,
                  reinterpret_cast<float*>(to) + block_words * stride);
}

void PanelCoding::pack_halves(const std::byte* codes, int64_t first, int64_t count, int64_t stride,
                              uint16_t* to) const {
  const int64_t channels = depth_ / order_.taps;
  const int64_t row_step = order_.by_column ? 2 : 2 * columns_;
  const int64_t column_step = order_.by_column ? 2 * depth_ : 2;
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t tap = 0; tap < order_.taps; ++tap) {
      const std::byte* from =
          codes + (channel * order_.taps + tap) * row_step + first * column_step;
      uint16_t* row = to + (tap * channels + channel) * stride;
      for (int64_t column = 0; column < count; ++column)
        std::memcpy(row + column, from + column * column_step, 2);
    }
  }
}

void PanelCoding::pack_parameters(const float* parameters, int64_t first, int64_t count,
                                  int64_t stride, float* to) const {
  const int64_t blocks = depth_ / coding_.block_columns;
  const int64_t size = coding_.parameters_per_block();
  const int64_t lanes = simd::unit().lanes;
  const float flipped = coding_.is_signed ? static_cast<float>(1 << (coding_.bits - 1)) : 0;
  for (int64_t column = 0; column < count; ++column) {
    const float* own = parameters + (first + column) / coding_.block_rows * blocks * size;
    if (coding_.kind == Kind::table) {
      if (column % lanes == 0) std::copy_n(own, size, to + column / lanes * simd::kMaxTableEntries);
      continue;
    }
    for (int64_t block = 0; block < blocks; ++block, own += 2) {
      float* scale =
          to + block * (coding_.code_bytes(coding_.block_columns) / 4 + 2) * stride + column;
      scale[0] = own[0];
      scale[stride] = own[1] - flipped * own[0];
    }
  }
}

}  // namespace pippin::cpu
