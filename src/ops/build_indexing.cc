#include "ops/build_indexing.h"

#include <numeric>

#include "base/hash.h"
#include "ops/gather.h"
#include "ops/scan.h"

#include "ops/rules.h"
#include "ops/sort.h"

namespace pippin::ops {
namespace {

Shape part(const Shape& shape, int64_t begin, int64_t end = kMaxRank) {
  return Shape(
      std::span(shape.begin() + begin, shape.begin() + std::min<int64_t>(end, shape.rank())));
}

Shape joined(std::initializer_list<Shape> parts) {
  Shape result;
  for (const Shape& each : parts) {
    require(result.rank() + each.rank() <= kMaxRank, "a tensor may have at most {} axes", kMaxRank);
    for (const int64_t size : each) result.push_back(size);
  }
  return result;
}

// As (before, axis, after).
ValueId around(Builder& b, ValueId x, int axis) {
  const Shape shape = b.shape(x);
  return reshape(b, x,
                 {part(shape, 0, axis).elements(), shape[axis], part(shape, axis + 1).elements()});
}

ValueId as_indices(Builder& b, ValueId indices) { return cast(b, indices, DType::int32); }

ValueId add_scatter(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices, ValueId updates,
                    int axis) {
  if (b.shape(updates).elements() == 0) return x;
  const ValueId data = around(b, x, axis);
  Scatter op;
  op.mode = mode;
  updates = reshape(b, cast(b, updates, b.type(x).dtype),
                    {b.shape(data)[0], b.shape(indices)[1], b.shape(data)[2]});
  return reshape(b, b.add(op, {data, as_indices(b, indices), updates}), b.shape(x));
}

void expect_shape(const Shape& shape, const Shape& expected, std::string_view what) {
  require(shape == expected, "expected {} of shape {}, got {}", what, expected, shape);
}

// Merges the axes of `x` that the coordinates in `indices` address, and the coordinates likewise.
std::pair<ValueId, ValueId> flatten_coordinates(Builder& b, ValueId x, ValueId indices,
                                                int64_t first) {
  const Shape shape = b.shape(x);
  const int last = axis_of(-1, b.shape(indices).rank());
  const int64_t count = b.shape(indices)[last];
  require(first >= 0 && first <= last && first + count <= shape.rank(),
          "indices of shape {} don't suit the shape {}", b.shape(indices), shape);
  ValueId flat = filled(b, {DType::int32, part(b.shape(indices), 0, last)}, 0);
  for (int i = 0; i < count; ++i) {
    const auto size = static_cast<double>(shape[static_cast<int>(first) + i]);
    ValueId index = squeeze(b, slice(b, as_indices(b, indices), -1, i, i + 1), {-1});
    if (count > 1)
      index = call(b, Function::select,
                   {call(b, Function::less, {index, 0.0}), add(b, index, size), index});
    flat = i == 0 ? index : add(b, mul(b, flat, size), index);
  }
  const Shape merged = joined({part(shape, 0, first),
                               {part(shape, first, first + count).elements()},
                               part(shape, first + count)});
  return {reshape(b, x, merged), flat};
}

}  // namespace

ValueId iota(Builder& b, int64_t count) {
  require(count <= INT32_MAX, "{} is too long for an index", count);
  const Type type{DType::int32, {count}};
  // A long one is counted in each prediction, within the memory budget.
  if (count > 1 << 20) return cumsum(b, filled(b, type, 1), 0, true);
  return b.constant(graph::Constant(type, hash_of(hash_bytes("iota"), count), [type] {
    Tensor tensor(type);
    std::iota(tensor.integers().begin(), tensor.integers().end(), 0);
    return tensor;
  }));
}

ValueId gather(Builder& b, ValueId x, ValueId indices, int64_t axis, int64_t batch_dims) {
  const Shape shape = b.shape(x);
  const Shape given = b.shape(indices);
  const int at = axis_of(axis, shape.rank());
  require(batch_dims >= 0 && batch_dims <= std::min(at, given.rank()) &&
              part(shape, 0, batch_dims) == part(given, 0, batch_dims),
          "the shapes {} and {} don't share {} batch axes", shape, given, batch_dims);
  const Shape picked = part(given, batch_dims);
  const int64_t batches = part(shape, 0, batch_dims).elements();
  indices = reshape(b, as_indices(b, indices), {batches, picked.elements(), 1});
  if (batches > 1 && at > batch_dims) {
    const int64_t between = part(shape, batch_dims, at).elements();
    indices =
        reshape(b, tile(b, indices, {1, between, 1}), {batches * between, picked.elements(), 1});
  }
  return reshape(b, b.add(Gather{}, {around(b, x, at), indices}),
                 joined({part(shape, 0, at), picked, part(shape, at + 1)}));
}

ValueId gather_along_axis(Builder& b, ValueId x, ValueId indices, int64_t axis) {
  Shape shape = b.shape(x);
  const int at = axis_of(axis, shape.rank());
  expect_rank(b.type(indices), shape.rank());
  shape[at] = b.shape(indices)[at];
  indices = broadcast_to(b, as_indices(b, indices), shape);
  return reshape(b, b.add(Gather{}, {around(b, x, at), around(b, indices, at)}), shape);
}

ValueId gather_nd(Builder& b, ValueId x, ValueId indices, int64_t batch_dims) {
  const auto [merged, flat] = flatten_coordinates(b, x, indices, batch_dims);
  return gather(b, merged, flat, batch_dims, batch_dims);
}

ValueId scatter(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices, ValueId updates,
                int64_t axis) {
  const Shape shape = b.shape(x);
  const int at = axis_of(axis, shape.rank());
  expect_shape(b.shape(updates),
               joined({part(shape, 0, at), b.shape(indices), part(shape, at + 1)}), "updates");
  return add_scatter(b, mode, x, reshape(b, indices, {1, b.shape(indices).elements(), 1}), updates,
                     at);
}

ValueId scatter_along_axis(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices,
                           ValueId updates, int64_t axis) {
  const Shape shape = b.shape(x);
  const int at = axis_of(axis, shape.rank());
  expect_shape(b.shape(updates), b.shape(indices), "updates");
  expect_shape(collapsed(b.shape(indices), Axes().set(at)), collapsed(shape, Axes().set(at)),
               "indices, but for their axis,");
  return add_scatter(b, mode, x, around(b, indices, at), updates, at);
}

ValueId scatter_nd(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices, ValueId updates) {
  const auto [merged, flat] = flatten_coordinates(b, x, indices, 0);
  return reshape(b, scatter(b, mode, merged, flat, updates, 0), b.shape(x));
}

ValueId argsort(Builder& b, ValueId x, int64_t axis, bool descending,
                std::optional<int64_t> count) {
  Shape shape = b.shape(x);
  const int at = axis_of(axis, shape.rank());
  Sort op;
  op.count = shape[at] = count.value_or(shape[at]);
  op.descending = descending;
  return reshape(b, b.add(op, {around(b, x, at)}), shape);
}

ValueId cumsum(Builder& b, ValueId x, int64_t axis, bool exclusive, bool backward) {
  if (backward) return reverse(b, cumsum(b, reverse(b, x, {axis}), axis, exclusive), {axis});
  const Shape shape = b.shape(x);
  if (shape.elements() == 0) return x;
  x = around(b, x, axis_of(axis, shape.rank()));
  if (exclusive) x = pad(b, slice(b, x, 1, 0, -1), {0, 1, 0}, {0, 0, 0});
  return reshape(b, b.add(Scan{}, {x}), shape);
}

ValueId non_zero(Builder& b, ValueId x) {
  const Shape shape = b.shape(x);
  const ValueId mask =
      call(b, Function::not_equal, {reshape(b, x, {shape.elements()}), 0.0}, DType::int32);
  const double guess = 1;
  const auto count = static_cast<int64_t>(
      b.decide(reduce(b, Reduce::Kind::sum, mask, {0}, true), {&guess, 1}).get(0));
  const ValueId flat = reshape(b, argsort(b, mask, 0, true, count), {count, 1});
  if (shape.rank() == 1) return flat;
  const Shape strides = dense_strides(shape);
  return call(b, Function::mod,
              {div(b, flat, integers(b, {strides.begin(), strides.end()})),
               integers(b, {shape.begin(), shape.end()})});
}

ValueId one_hot(Builder& b, ValueId indices, int64_t depth, int64_t axis, Operand on, Operand off,
                DType dtype) {
  indices = expand_dims(b, as_indices(b, indices), {axis});
  const ValueId classes = along_axis(b, iota(b, depth), axis, b.shape(indices).rank());
  return call(b, Function::select, {call(b, Function::equal, {indices, classes}), on, off}, dtype);
}

ValueId band_part(Builder& b, ValueId x, int64_t lower, int64_t upper) {
  const Shape shape = b.shape(x);
  const int rows = axis_of(-2, shape.rank());
  const ValueId diagonal =
      sub(b, iota(b, shape[rows + 1]), along_axis(b, iota(b, shape[rows]), 0, 2));
  const auto limit = [](int64_t count) {
    return static_cast<double>(count < 0 || count > INT32_MAX ? INT32_MAX : count);
  };
  const ValueId nearest = call(b, Function::clip, {diagonal, -limit(lower), limit(upper)});
  return call(b, Function::select, {call(b, Function::equal, {diagonal, nearest}), x, 0.0});
}

ValueId sliding_windows(Builder& b, ValueId x, int64_t axis, int64_t size, int64_t stride) {
  const int64_t count = output_size({size, stride}, b.shape(x)[axis_of(axis, b.shape(x).rank())]);
  const ValueId starts = along_axis(b, mul(b, iota(b, count), static_cast<double>(stride)), 0, 2);
  return gather(b, x, add(b, starts, iota(b, size)), axis);
}

ValueId reverse_sequence(Builder& b, ValueId x, ValueId lengths, int64_t axis, int64_t batch_axis) {
  const int rank = b.shape(x).rank();
  const ValueId steps = along_axis(b, iota(b, b.shape(x)[axis_of(axis, rank)]), axis, rank);
  const ValueId mirrored =
      sub(b, sub(b, along_axis(b, as_indices(b, lengths), batch_axis, rank), 1.0), steps);
  return gather_along_axis(
      b, x, call(b, Function::select, {call(b, Function::less, {mirrored, 0.0}), steps, mirrored}),
      axis);
}

}  // namespace pippin::ops
