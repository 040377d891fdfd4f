#include "plan/layout.h"

#include <cstdlib>

namespace pippin::plan {

Order order_with_inner(int rank, const ops::Axes& inner) {
  Order order;
  for (const bool wanted : {false, true}) {
    for (int axis = 0; axis < rank; ++axis) {
      if (inner[axis] == wanted) order.push_back(axis);
    }
  }
  return order;
}

Order order_of(const Shape& shape, const Shape& strides) {
  // Axes that have one element, or repeat one, say nothing about the layout: they go first.
  const auto key = [&](int64_t index) {
    const auto axis = static_cast<int>(index);
    const int64_t stride = shape[axis] > 1 ? std::abs(strides[axis]) : 0;
    return std::pair(stride == 0 ? INT64_MIN : -stride, axis);
  };
  Order order = order_with_inner(shape.rank(), {});
  for (auto* next = order.begin(); next != order.end(); ++next) {
    std::iter_swap(next, std::ranges::min_element(next, order.end(), {}, key));
  }
  return order;
}

Shape strides_in(const Order& order, const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int place = order.rank() - 1; place >= 0; --place) {
    const auto axis = static_cast<int>(order[place]);
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

bool has_inner(const Shape& shape, const Shape& strides, const ops::Axes& inner) {
  int64_t expected = 1;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    if (!inner[axis] || shape[axis] == 1) continue;
    if (strides[axis] != expected) return false;
    expected *= shape[axis];
  }
  return true;
}

std::optional<Shape> unit_reshape_axes(const Shape& from, const Shape& to) {
  Shape axes;
  int old = 0;
  for (const int64_t size : to) {
    while (size != 1 && old < from.rank() && from[old] == 1) ++old;
    if (size != 1 && (old == from.rank() || from[old] != size)) return std::nullopt;
    axes.push_back(size == 1 ? -1 : old++);
  }
  return axes;
}

Access::Access(int tensor, const Shape& shape, const Shape& strides)
    : tensor_(tensor),
      shape_(shape),
      strides_(strides),
      axes_(order_with_inner(shape.rank(), {})),
      steps_(Shape::filled(shape.rank(), 1)),
      origin_(Shape::filled(shape.rank(), 0)) {}

Access Access::rearranged(const Shape& axes) const {
  Access result = *this;
  result.plain_ = false;
  result.shape_ = result.strides_ = result.axes_ = result.steps_ = {};
  for (const int64_t index : axes) {
    const auto axis = static_cast<int>(index);
    result.shape_.push_back(axis < 0 ? 1 : shape_[axis]);
    result.strides_.push_back(axis < 0 ? 0 : strides_[axis]);
    result.axes_.push_back(axis < 0 ? -1 : axes_[axis]);
    result.steps_.push_back(axis < 0 ? 0 : steps_[axis]);
  }
  return result;
}

Access Access::sliced(const Shape& begin, const Shape& step, const Shape& shape) const {
  Access result = *this;
  result.plain_ = false;
  result.shape_ = shape;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    result.offset_ += begin[axis] * strides_[axis];
    if (axes_[axis] >= 0)
      result.origin_[static_cast<int>(axes_[axis])] += begin[axis] * steps_[axis];
    if (shape[axis] == 1) continue;
    result.strides_[axis] *= step[axis];
    result.steps_[axis] *= step[axis];
  }
  return result;
}

std::optional<Access> Access::reshaped(const Shape& shape) const {
  if (const std::optional<Shape> axes = unit_reshape_axes(shape_, shape)) return rearranged(*axes);
  Access result = rearranged(Shape::filled(shape.rank(), -1));
  result.follows_axes_ = false;
  result.shape_ = shape;

  // From the inside out, each new axis takes its elements from a run of evenly spaced old ones.
  int old = shape_.rank();
  int64_t run = 1;
  int64_t stride = 0;
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    while (run % shape[axis] != 0) {
      --old;
      if (shape_[old] == 1) continue;
      if (run > 1 && strides_[old] != run * stride) return std::nullopt;
      if (run == 1) stride = strides_[old];
      run *= shape_[old];
    }
    result.strides_[axis] = stride;
    stride *= shape[axis];
    run /= shape[axis];
  }
  return result;
}

std::pair<int64_t, int64_t> Access::extent(const Box& box) const {
  std::pair<int64_t, int64_t> extent{offset_, offset_ + 1};
  for (int axis = 0; axis < box.rank(); ++axis) {
    const int64_t first = box.begin[axis] * strides_[axis];
    const int64_t last = (box.end[axis] - 1) * strides_[axis];
    extent.first += std::min(first, last);
    extent.second += std::max(first, last);
  }
  return extent;
}

Box Access::tensor_box(const Box& box) const {
  if (plain_) return box;
  Box result{origin_, origin_};
  for (int axis = 0; axis < box.rank(); ++axis) {
    if (axes_[axis] < 0) continue;
    const int64_t first = box.begin[axis] * steps_[axis];
    const int64_t last = (box.end[axis] - 1) * steps_[axis];
    result.begin[static_cast<int>(axes_[axis])] += std::min(first, last);
    result.end[static_cast<int>(axes_[axis])] += std::max(first, last);
  }
  for (int64_t& end : result.end) ++end;
  return result;
}

int64_t Access::locate(const Shape& tensor_strides, Shape& strides) const {
  strides = steps_;
  for (int axis = 0; axis < shape_.rank(); ++axis) {
    strides[axis] *= axes_[axis] < 0 ? 0 : tensor_strides[static_cast<int>(axes_[axis])];
  }
  int64_t offset = 0;
  for (int axis = 0; axis < origin_.rank(); ++axis) offset += origin_[axis] * tensor_strides[axis];
  return offset;
}

}  // namespace pippin::plan
