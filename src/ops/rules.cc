#include "ops/rules.h"

#include "base/arithmetic.h"

namespace pippin::ops {

void expect_inputs(std::span<const Type> inputs, size_t least, size_t most) {
  require(inputs.size() >= least, "expected at least {} inputs, got {}", least, inputs.size());
  require(inputs.size() <= most, "expected at most {} inputs, got {}", most, inputs.size());
}

void expect_floats(std::span<const Type> inputs) {
  for (const Type& type : inputs) {
    require(!is_integer(type.dtype), "expected floats, got {}", to_string(type.dtype));
  }
}

void expect_rank(const Type& type, int rank) {
  require(type.shape.rank() == rank, "expected {} axes, got the shape {}", rank, type.shape);
}

void expect_axis(int axis, const Type& type) {
  require(axis >= 0 && axis < type.shape.rank(), "the shape {} has no axis {}", type.shape, axis);
}

void expect_axes(const Axes& axes, const Type& type) {
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (axes[axis]) expect_axis(axis, type);
  }
}

Shape broadcast(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast(b, a);
  Shape result = a;
  for (int axis = 0; axis < b.rank(); ++axis) {
    int64_t& size = result[axis + a.rank() - b.rank()];
    require(size == b[axis] || size == 1 || b[axis] == 1, "the shapes {} and {} don't broadcast", a,
            b);
    if (size == 1) size = b[axis];
  }
  return result;
}

Shape broadcast_strides(const Shape& shape, int rank) {
  const Shape dense = dense_strides(shape);
  Shape strides = Shape::filled(rank - shape.rank(), 0);
  for (int axis = 0; axis < shape.rank(); ++axis)
    strides.push_back(shape[axis] == 1 ? 0 : dense[axis]);
  return strides;
}

Box broadcast_region(const Box& output, const Shape& input) {
  Box box = Box::whole(input);
  for (int axis = 0; axis < input.rank(); ++axis) {
    const int outer = axis + output.rank() - input.rank();
    if (input[axis] != 1) box = box.with(axis, output.begin[outer], output.end[outer]);
  }
  return box;
}

Shape indexed_shape(const Type& x, const Type& indices) {
  expect_rank(x, 3);
  expect_rank(indices, 3);
  require(is_integer(indices.dtype), "expected integers as indices, got {}",
          to_string(indices.dtype));
  const Shape shape{x.shape[0], indices.shape[1], x.shape[2]};
  require(broadcast(shape, indices.shape) == shape, "indices of shape {} don't suit the shape {}",
          indices.shape, x.shape);
  return shape;
}

Box whole_on(Box box, const Axes& axes, const Shape& shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis]) box = box.with(axis, 0, shape[axis]);
  }
  return box;
}

Shape collapsed(Shape shape, const Axes& axes) {
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (axes[axis]) shape[axis] = 1;
  }
  return shape;
}

void copy_strided(const Tensor& input, int64_t first, const Shape& strides, const Tensor& output) {
  const int last = output.shape().rank() - 1;
  const int64_t length = last < 0 ? 1 : output.shape()[last];
  const int64_t step = last < 0 ? 0 : strides[last];
  const Shape rows = last < 0 ? Shape{} : collapsed(output.shape(), Axes().set(last));
  const auto copy = [&](auto from, auto to) {
    Shape index = Shape::filled(rows.rank(), 0);
    for (int64_t done = 0; done < std::ssize(to); done += length, advance(index, rows)) {
      const int64_t start = first + offset_of(index, strides);
      for (int64_t i = 0; i < length; ++i) to[done + i] = from[start + i * step];
    }
  };
  if (input.holds_integers()) {
    copy(input.integers(), output.integers());
  } else {
    copy(input.floats(), output.floats());
  }
}

void for_each_group(const Shape& shape, const Axes& axes,
                    FunctionRef<void(int64_t, std::span<const int64_t>)> body) {
  const Shape strides = dense_strides(shape);
  const Shape outer = collapsed(shape, axes);
  const Shape inner = collapsed(shape, ~axes);
  std::vector<int64_t> members(inner.elements());
  Shape index = Shape::filled(shape.rank(), 0);
  for (int64_t& member : members) {
    member = offset_of(index, strides);
    advance(index, inner);
  }
  int64_t previous = 0;
  for (int64_t group = 0; group < outer.elements(); ++group, advance(index, outer)) {
    const int64_t first = offset_of(index, strides);
    for (int64_t& member : members) member += first - previous;
    previous = first;
    body(group, members);
  }
}

std::pair<double, double> moments_of(const Tensor& x, std::span<const int64_t> members) {
  const auto count = static_cast<double>(members.size());
  double sum = 0;
  for (const int64_t i : members) sum += x.get(i);
  const double mean = sum / count;
  double squares = 0;
  for (const int64_t i : members) squares += (x.get(i) - mean) * (x.get(i) - mean);
  return {mean, squares / count};
}

int64_t output_size(const Window& window, int64_t size, bool transposed) {
  constexpr int64_t kLimit = int64_t{1} << 26;  // Keeps products with a size from overflowing.
  for (const int64_t value : {window.size, window.stride, window.dilation}) {
    require(value >= 1 && value <= kLimit,
            "a window's size, stride and dilation must be from 1 to {}, got {}", kLimit, value);
  }
  for (const int64_t pad : {window.pad_begin, window.pad_end}) {
    require(pad <= kLimit && pad >= (transposed ? -kLimit : 0), "the padding {} is out of range",
            pad);
  }
  const int64_t padding = window.pad_begin + window.pad_end;
  const int64_t outputs = transposed ? (size - 1) * window.stride + window.span() - padding
                                     : floor_div(size + padding - window.span(), window.stride) + 1;
  require(size > 0 && outputs > 0, "a window of {} doesn't fit an axis of {} with padding {}",
          window.span(), size, padding);
  return outputs;
}

Box window_region(const Box& box, int axis, const Window& window, int64_t size, bool transposed) {
  const int64_t first = box.begin[axis];
  const int64_t last = box.end[axis] - 1;
  const int64_t begin = transposed
                            ? ceil_div(first + window.pad_begin - window.span() + 1, window.stride)
                            : first * window.stride - window.pad_begin;
  const int64_t end = transposed ? floor_div(last + window.pad_begin, window.stride) + 1
                                 : last * window.stride - window.pad_begin + window.span();
  const int64_t inside = std::clamp<int64_t>(begin, 0, size);
  return box.with(axis, inside, std::clamp(end, inside, size));
}

std::string describe(const Window& window) {
  return fmt::format("size {} stride {} dilation {} pad {} {}", window.size, window.stride,
                     window.dilation, window.pad_begin, window.pad_end);
}

}  // namespace pippin::ops
