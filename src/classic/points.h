#pragma once

#include "classic/columns.h"

namespace pippin::classic {

/// Support vectors or samples, to compare rows with.
class Points {
 public:
  using Sparse = std::vector<std::pair<int64_t, double>>;

  /// All of one length.
  explicit Points(const std::vector<std::vector<double>>& dense);
  /// Each as its positions and values.
  explicit Points(std::vector<Sparse> sparse);

  int64_t size() const { return size_; }
  /// What a row's length must be; for sparse points, at least.
  int64_t width() const { return width_; }
  bool is_sparse() const { return !sparse_.empty(); }
  int64_t bytes() const;

  /// Sets `results` to the row's product with each point, or its squared distance from each.
  void compare(std::span<const double> row, bool distances, std::vector<double>& results) const;

 private:
  int64_t size_ = 0;
  int64_t width_ = 0;
  std::vector<double> panels_;
  std::vector<Sparse> sparse_;
};

}  // namespace pippin::classic
