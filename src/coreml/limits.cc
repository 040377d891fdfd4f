#include "coreml/limits.h"

#include <utility>

#include "base/fail.h"
#include "graph/type.h"

namespace pippin::coreml {

int64_t checked_size(int64_t value, std::string_view what, int64_t least) {
  require(value >= least && value <= kMaxSize, "{} is {}, but must be from {} to {}", what, value,
          least, kMaxSize);
  return value;
}

Shape checked_shape(std::span<const int64_t> sizes) {
  require(sizes.size() <= kMaxRank, "a shape has {} axes; the limit is {}", sizes.size(), kMaxRank);
  const Shape shape(sizes);
  double elements = 1;
  for (const int64_t size : shape) {
    elements *= static_cast<double>(std::max<int64_t>(checked_size(size, "a size"), 1));
  }
  require(elements <= graph::kMaxElements, "the shape {} is past the limit of {} elements", shape,
          graph::kMaxElements);
  return shape;
}

void PartCounter::add(const char* place) {
  constexpr int64_t kStretch = 8 << 20;
  if (++count_ > limit_) fail("the model is past the limit of {} {}", limit_, what_);
  if (passed_ == nullptr) passed_ = place;
  if (place - passed_ > kStretch) file_.evict({std::exchange(passed_, place), place});
}

}  // namespace pippin::coreml
