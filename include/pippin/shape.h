#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "pippin/export.h"

namespace pippin {

inline constexpr int kMaxRank = 8;

/// One integer per axis: sizes, strides or an index. It never allocates.
class PIPPIN_API Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> values) : Shape(std::span(values.begin(), values.size())) {}
  explicit Shape(std::span<const int64_t> values) {
    for (const int64_t value : values) push_back(value);
  }
  static Shape filled(int rank, int64_t value) {
    Shape result;
    for (int axis = 0; axis < rank; ++axis) result.push_back(value);
    return result;
  }

  int rank() const { return rank_; }
  int64_t& operator[](int axis) { return values_[axis]; }
  int64_t operator[](int axis) const { return values_[axis]; }
  int64_t* begin() { return values_.data(); }
  int64_t* end() { return values_.data() + rank_; }
  const int64_t* begin() const { return values_.data(); }
  const int64_t* end() const { return values_.data() + rank_; }

  /// Throws `Error` past `kMaxRank` axes.
  void push_back(int64_t value) {
    if (rank_ >= kMaxRank) refuse_rank();
    values_[rank_++] = value;
  }

  /// The product of the sizes; 1 for a scalar.
  int64_t elements() const {
    int64_t count = 1;
    for (const int64_t size : *this) count *= size;
    return count;
  }

  /// As in "(1, 3, 224, 224)".
  std::string to_string() const;

  friend bool operator==(const Shape& a, const Shape& b) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end());
  }

 private:
  [[noreturn]] static void refuse_rank();

  std::array<int64_t, kMaxRank> values_{};
  int rank_ = 0;
};

/// The strides, in elements, of a row-major array without gaps.
PIPPIN_API Shape dense_strides(const Shape& shape);

}  // namespace pippin
