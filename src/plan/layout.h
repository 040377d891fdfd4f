#pragma once

#include <optional>

#include "graph/box.h"
#include "ops/axes.h"

namespace pippin::plan {

using graph::Box;

/// A layout: the axes from the outermost in memory to the innermost.
using Order = Shape;

/// Row-major, except that `inner` come last.
Order order_with_inner(int rank, const ops::Axes& inner);
Order order_of(const Shape& shape, const Shape& strides);
Shape strides_in(const Order& order, const Shape& shape);

/// Whether these axes are the innermost, in ascending order and without gaps.
bool has_inner(const Shape& shape, const Shape& strides, const ops::Axes& inner);

/// For a reshape that only adds or drops axes of size 1: the old axis of each new one, or -1.
std::optional<Shape> unit_reshape_axes(const Shape& from, const Shape& to);

/// How a step sees a tensor: slices, transposes and reshapes are only ways to index it.
class Access {
 public:
  Access() = default;
  /// All of a tensor, as it is.
  Access(int tensor, const Shape& shape, const Shape& strides);

  int tensor() const { return tensor_; }
  const Shape& shape() const { return shape_; }
  /// In elements, when the whole tensor is in memory.
  const Shape& strides() const { return strides_; }
  int64_t offset() const { return offset_; }

  bool is_plain() const { return plain_; }
  /// Whether each axis runs along one axis of the tensor. Only then can a part of the tensor serve.
  bool follows_axes() const { return follows_axes_; }

  /// New axis i is old axis `axes[i]`, or has size 1 if that is -1.
  Access rearranged(const Shape& axes) const;
  Access sliced(const Shape& begin, const Shape& step, const Shape& shape) const;
  /// Null if the elements don't lie so that strides can do it.
  std::optional<Access> reshaped(const Shape& shape) const;

  /// The elements between which a box lies, when the whole tensor is in memory.
  std::pair<int64_t, int64_t> extent(const Box& box) const;

  // These two need `follows_axes()`.
  Box tensor_box(const Box& box) const;
  /// Sets this access's strides for a tensor with other strides, and returns its offset.
  int64_t locate(const Shape& tensor_strides, Shape& strides) const;

 private:
  int tensor_ = -1;
  Shape shape_;
  Shape strides_;
  int64_t offset_ = 0;
  bool plain_ = true;
  bool follows_axes_ = true;
  Shape axes_;
  Shape steps_;
  Shape origin_;  // In the tensor.
};

}  // namespace pippin::plan
