#pragma once

#include <vector>

#include "pippin/feature.h"

namespace pippin::cli {

/// The element `offset` elements past the array's first.
double element_at(const ArrayView& array, int64_t offset);

/// Calls `visit` with the offset of each element, in row-major order.
template <class Visit>
void for_each_offset(const ArrayView& array, Visit visit) {
  Shape index = Shape::filled(array.shape.rank(), 0);
  for (int64_t left = array.shape.elements(), offset = 0; left > 0; --left) {
    visit(offset);
    for (int axis = index.rank() - 1; axis >= 0; --axis) {
      offset += array.strides[axis];
      if (++index[axis] < array.shape[axis]) break;
      offset -= array.strides[axis] * array.shape[axis];
      index[axis] = 0;
    }
  }
}

/// The shortest text that reads back as the same element.
std::string element_text(const ArrayView& array, int64_t offset);

/// A dense array that owns `values`, which are doubles or int64.
template <class T>
Array array_of(std::vector<T> values, const Shape& shape) {
  auto owner = std::make_shared<std::vector<T>>(std::move(values));
  Array array =
      Array::wrap(owner->data(), std::is_integral_v<T> ? DType::int64 : DType::float64, shape);
  array.owner = std::move(owner);
  return array;
}

/// The key of one entry of a dictionary, as text.
std::string key_text(const Sequence& keys, size_t index);

}  // namespace pippin::cli
