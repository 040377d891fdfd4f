#include "cpu/loops.h"

#include <algorithm>
#include <cstdlib>

namespace pippin::cpu {

Loops::Loops(const Shape& shape, std::span<const Shape> strides)
    : arrays_(static_cast<int>(strides.size())) {
  std::array<int, kMaxRank> axes{};
  int count = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (shape[axis] == 1) continue;
    int place = count++;
    for (; place > 0 && std::abs(strides[0][axes[place - 1]]) > std::abs(strides[0][axis]);
         --place) {
      axes[place] = axes[place - 1];
    }
    axes[place] = axis;
  }

  for (const int axis : std::span(axes).first(count)) {
    bool continues = levels_ > 0;
    for (int array = 0; continues && array < arrays_; ++array) {
      continues = strides[array][axis] == size(levels_ - 1) * stride(levels_ - 1, array);
    }
    if (continues) {
      level_[levels_ - 1].size *= shape[axis];
      continue;
    }
    Level& level = level_[levels_++];
    level.size = shape[axis];
    for (int array = 0; array < arrays_; ++array) level.strides[array] = strides[array][axis];
  }
  for (; levels_ < 2; ++levels_) {
    level_[levels_].size = 1;
    std::fill_n(level_[levels_].strides.begin(), arrays_, 1);
  }
}

void Loops::lengthen(int level, int64_t size) {
  int best = level;
  for (int outer = level + 1; outer < levels_ && level_[best].size < size; ++outer) {
    if (level_[outer].size > level_[best].size) best = outer;
  }
  std::rotate(level_.begin() + level, level_.begin() + best, level_.begin() + best + 1);
}

}  // namespace pippin::cpu
