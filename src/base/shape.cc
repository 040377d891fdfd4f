#include "pippin/shape.h"

#include "base/fail.h"

namespace pippin {

std::string Shape::to_string() const {
  std::string text = "(";
  for (int axis = 0; axis < rank_; ++axis) {
    text += (axis > 0 ? ", " : "") + std::to_string(values_[axis]);
  }
  return text + ")";
}

void Shape::refuse_rank() { fail<Error>("a shape may have at most {} axes", kMaxRank); }

Shape dense_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

}  // namespace pippin
