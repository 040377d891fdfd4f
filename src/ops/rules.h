#pragma once

#include "base/fail.h"
#include "base/function_ref.h"
#include "ops/axes.h"
#include "ops/primitive.h"
#include "ops/window.h"

// What the primitives' rules and reference loops share.
namespace pippin::ops {

void expect_inputs(std::span<const Type> inputs, size_t least, size_t most);
void expect_floats(std::span<const Type> inputs);
void expect_rank(const Type& type, int rank);
void expect_axis(int axis, const Type& type);
void expect_axes(const Axes& axes, const Type& type);

/// NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);
/// The strides with which a dense tensor is read when broadcast to `rank` axes.
Shape broadcast_strides(const Shape& shape, int rank);
/// The part of a broadcast input that a box of the output reads.
Box broadcast_region(const Box& output, const Shape& input);

/// The shape (A, M, B) that `indices` pick from x (A, N, B); throws if they don't suit it.
Shape indexed_shape(const Type& x, const Type& indices);

/// `box`, but whole on these axes.
Box whole_on(Box box, const Axes& axes, const Shape& shape);
/// `shape` with size 1 on these axes.
Shape collapsed(Shape shape, const Axes& axes);

/// Steps through the indices of a shape in row-major order.
inline void advance(Shape& index, const Shape& shape) {
  for (int axis = shape.rank() - 1; axis >= 0 && ++index[axis] == shape[axis]; --axis) {
    index[axis] = 0;
  }
}

inline int64_t offset_of(const Shape& index, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < index.rank(); ++axis) offset += index[axis] * strides[axis];
  return offset;
}

/// Fills `output` with the elements of `input` at `first` plus index times `strides`.
void copy_strided(const Tensor& input, int64_t first, const Shape& strides, const Tensor& output);

/// Calls `body` once per group of elements that differ only on `axes`, in row-major order, with
/// their flat indices.
void for_each_group(const Shape& shape, const Axes& axes,
                    FunctionRef<void(int64_t group, std::span<const int64_t> members)> body);

/// The mean and the variance of some elements.
std::pair<double, double> moments_of(const Tensor& x, std::span<const int64_t> members);

/// The outputs along an axis of `size`; throws if the window is unsound or doesn't fit.
int64_t output_size(const Window& window, int64_t size, bool transposed = false);
/// Narrows an axis of `box` from outputs to the inputs that they read.
Box window_region(const Box& box, int axis, const Window& window, int64_t size,
                  bool transposed = false);
std::string describe(const Window& window);

}  // namespace pippin::ops
