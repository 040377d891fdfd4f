#include "classic/points.h"

#include "base/arithmetic.h"
#include "base/fail.h"
#include "classic/simd/kernels.h"

namespace pippin::classic {

using simd::kPanel;

Points::Points(const std::vector<std::vector<double>>& dense)
    : size_(std::ssize(dense)), width_(dense.empty() ? 0 : std::ssize(dense[0])) {
  for (const auto& point : dense) {
    require(std::ssize(point) == width_, "its vectors differ in length: {} and {}", width_,
            point.size());
  }
  panels_.resize(round_up(size_, kPanel) * width_);
  for (int64_t point = 0; point < size_; ++point) {
    const int64_t start = point / kPanel * kPanel * width_ + point % kPanel;
    for (int64_t i = 0; i < width_; ++i) panels_[start + i * kPanel] = dense[point][i];
  }
}

Points::Points(std::vector<Sparse> sparse) : size_(std::ssize(sparse)), sparse_(std::move(sparse)) {
  for (const Sparse& point : sparse_) {
    for (const auto& [position, value] : point) {
      require(position >= 0 && position < kMaxWidth, "a sparse vector has the index {}", position);
      width_ = std::max(width_, position + 1);
    }
  }
}

int64_t Points::bytes() const {
  int64_t total = bytes_of(panels_) + bytes_of(sparse_);
  for (const Sparse& point : sparse_) total += bytes_of(point);
  return total;
}

void Points::compare(std::span<const double> row, bool distances,
                     std::vector<double>& results) const {
  results.resize(round_up(size_, kPanel));
  if (is_sparse()) {
    const double from_zero = distances ? simd::dot(row.data(), row.data(), std::ssize(row)) : 0;
    for (int64_t point = 0; point < size_; ++point) {
      results[point] = from_zero;
      for (const auto& [i, value] : sparse_[point]) {
        results[point] += value * (distances ? value - 2 * row[i] : row[i]);
      }
    }
  } else {
    for (int64_t first = 0; first < size_; first += kPanel) {
      simd::compare(row.data(), panels_.data() + first * width_, width_, distances,
                    &results[first]);
    }
  }
  results.resize(size_);
}

}  // namespace pippin::classic
