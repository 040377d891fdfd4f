#pragma once

#include <optional>

#include "cpu/simd/coded.h"
#include "graph/coded.h"
#include "pippin/array_view.h"

namespace pippin::cpu {

/// Where the element (row, column) of the right side of a product is among a constant's elements.
/// A filter's rows go by tap and then by channel, while its file has them by channel and then by
/// tap.
struct WeightOrder {
  bool by_column = true;  ///< The file has each column in one run. Else each row.
  int64_t taps = 1;
};

/// The form of panels that keep their weights compressed, or are plain floats.
class PanelCoding {
 public:
  using Form = simd::CodedPanel::Form;

  /// Plain floats, or bfloat16.
  explicit PanelCoding(int64_t depth, Form form = Form::floats)
      : coding_{.bits = form == Form::floats ? 32 : 16}, form_(form), depth_(depth) {}
  /// Null unless the vector code can read this coding in panels.
  static std::optional<PanelCoding> of(const graph::Coding& coding, int64_t depth, int64_t columns,
                                       WeightOrder order);

  int64_t block_depth() const { return coding_.block_columns; }
  Form form() const { return form_; }
  bool is_plain() const { return form_ == Form::floats; }
  std::string name() const;

  /// Of all panels before a column that begins a vector.
  int64_t bytes(int64_t columns) const;
  simd::CodedPanel panel(const std::byte* data, int64_t stride) const;

  /// Makes the panel of `count` columns from `first` on.
  void pack(const ArrayView& codes, const ArrayView& parameters, int64_t first, int64_t count,
            int64_t stride, std::byte* to) const;

 private:
  int64_t code_bytes(int64_t columns) const;
  void pack_halves(const std::byte* codes, int64_t first, int64_t count, int64_t stride,
                   uint16_t* to) const;
  void pack_parameters(const float* parameters, int64_t first, int64_t count, int64_t stride,
                       float* to) const;

  graph::Coding coding_;
  Form form_;
  int64_t depth_;
  int64_t columns_ = 0;
  WeightOrder order_;
};

}  // namespace pippin::cpu
