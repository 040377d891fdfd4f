#pragma once

#include "pippin/shape.h"

namespace pippin::graph {

/// A region of a tensor: the indices [begin, end) on each axis.
struct Box {
  Shape begin;
  Shape end;

  static Box whole(const Shape& shape) { return {Shape::filled(shape.rank(), 0), shape}; }

  int rank() const { return begin.rank(); }
  int64_t size(int axis) const { return std::max<int64_t>(end[axis] - begin[axis], 0); }
  Shape shape() const {
    Shape sizes = end;
    for (int axis = 0; axis < rank(); ++axis) sizes[axis] = size(axis);
    return sizes;
  }
  int64_t elements() const { return shape().elements(); }
  bool empty() const { return elements() == 0; }

  /// This box with another interval on one axis.
  Box with(int axis, int64_t first, int64_t last) const {
    Box result = *this;
    result.begin[axis] = first;
    result.end[axis] = last;
    return result;
  }

  bool operator==(const Box&) const = default;
};

/// The smallest box that holds both.
inline Box hull(Box a, const Box& b) {
  if (a.empty()) return b;
  if (b.empty()) return a;
  for (int axis = 0; axis < a.rank(); ++axis) {
    a.begin[axis] = std::min(a.begin[axis], b.begin[axis]);
    a.end[axis] = std::max(a.end[axis], b.end[axis]);
  }
  return a;
}

}  // namespace pippin::graph
