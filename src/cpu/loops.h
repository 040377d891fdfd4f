#pragma once

#include <array>
#include <span>

#include "pippin/shape.h"

namespace pippin::cpu {

/// A walk over several arrays of one shape in as few nested loops as their strides allow. Level 0
/// is the innermost; the order is that of the first array's memory.
class Loops {
 public:
  static constexpr int kMaxArrays = 16;
  using Offsets = std::array<int64_t, kMaxArrays>;

  Loops(const Shape& shape, std::span<const Shape> strides);

  /// There are at least two, of size 1 if need be.
  int levels() const { return levels_; }
  int64_t size(int level) const { return level_[level].size; }
  int64_t stride(int level, int array) const { return level_[level].strides[array]; }
  void swap_levels(int a, int b) { std::swap(level_[a], level_[b]); }

  /// Brings the nearest level that has `size` turns, or else the longest, to `level`.
  void lengthen(int level, int64_t size);

  /// Calls `body` with each array's offset, for every index of the levels from `first` up.
  template <class Body>
  void walk(int first, const Body& body) const {
    Offsets offsets{};
    std::array<int64_t, kMaxRank> index{};
    for (;;) {
      body(offsets);
      int level = first;
      for (; level < levels_; ++level) {
        const bool wraps = ++index[level] == size(level);
        const int64_t steps = wraps ? 1 - size(level) : 1;
        for (int array = 0; array < arrays_; ++array)
          offsets[array] += steps * stride(level, array);
        if (!wraps) break;
        index[level] = 0;
      }
      if (level >= levels_) return;
    }
  }

 private:
  struct Level {
    int64_t size;
    Offsets strides;
  };

  std::array<Level, kMaxRank> level_;
  int levels_ = 0;
  int arrays_;
};

}  // namespace pippin::cpu
