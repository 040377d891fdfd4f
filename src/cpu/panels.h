#pragma once

#include "base/function_ref.h"
#include "cpu/coded_panels.h"
#include "cpu/kernel.h"
#include "cpu/simd/multiply.h"

namespace pippin::cpu {

/// The right side of a matrix product, cut into panels of as many columns as the multiply tile
/// takes. Each panel is contiguous, so the tile reads one stream.
class Panels {
 public:
  /// Where the elements of one panel of floats go.
  struct Panel {
    float* data;
    int64_t first;  ///< Its first column in the matrix.
    int64_t columns;
    int64_t stride;  ///< Between its rows: `columns`, rounded up to whole vectors.
  };

  Panels(int64_t depth, int64_t columns);

  /// Keeps the weights of an input compressed, if they are and that pays. Returns whether it does.
  bool keep_coded(const Site& site, int input, WeightOrder order);
  /// For floats, after `keep_coded`: rounds them to bfloat16 if the site allows it and that pays.
  void consider_rounding(const Site& site, bool packed);
  /// What to add to the kernel's name.
  std::string name() const { return in_pairs_ ? " in bfloat16" : coding_.name(); }

  int64_t width() const { return width_; }
  int64_t depth() const { return depth_; }
  int64_t bytes() const;

  /// Calls `fill` for each panel, which holds zeros until then.
  void pack(std::byte* packed, FunctionRef<void(const Panel&)> fill) const;
  /// Takes the codes and their parameters.
  void pack_codes(std::span<const ArrayView> inputs, std::byte* packed) const;

  /// Does columns [first, last) of a product whose c, bias and addend point at column 0.
  void multiply(const simd::Product& product, const std::byte* packed, int64_t first, int64_t last,
                float* scratch) const;
  /// The same for a matrix that is not packed.
  void multiply_unpacked(const simd::Product& product, int64_t b_column_stride, int64_t first,
                         int64_t last, float* scratch) const;
  int64_t scratch_bytes(int64_t rows, bool packed) const;

  /// The arithmetic alone, and with reading the panels from the shared cache.
  double work_cycles(int64_t rows, int64_t columns) const;
  double cycles(int64_t rows, int64_t columns) const;

  /// The rows for which the left side stays in a core's own cache.
  int64_t block_rows() const;

 private:
  template <class Locate>
  void multiply_blocks(const simd::Product& whole, int64_t first, int64_t last, float* scratch,
                       const Locate& locate) const;
  void multiply_row(const simd::Product& whole, const std::byte* packed, int64_t first,
                    int64_t last, float* scratch) const;
  simd::CodedPanel panel(const std::byte* packed, int64_t column) const;

  simd::Unit unit_;
  int64_t depth_;
  int64_t columns_;
  int64_t width_ = 0;
  int64_t block_depth_;
  PanelCoding coding_;
  bool in_pairs_ = false;  // Both sides are multiplied as bfloat16.
  int digits_ = 2;         // Of a row that meets linear codes.
};

/// `total` cut into as few like pieces of at most `limit` as can be: the size of one.
int64_t even_piece(int64_t total, int64_t limit);

}  // namespace pippin::cpu
