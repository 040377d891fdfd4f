#pragma once

#include "ops/build.h"
#include "ops/scatter.h"

// Lowerings that pick elements by their values or by indices. Indices may be floats, and negative.
namespace pippin::ops {

/// 0, 1, ..., count - 1 as int32.
ValueId iota(Builder& b, int64_t count);

/// NumPy's `take`; the first `batch_dims` axes of `x` and `indices` are shared.
ValueId gather(Builder& b, ValueId x, ValueId indices, int64_t axis, int64_t batch_dims = 0);
/// NumPy's `take_along_axis`.
ValueId gather_along_axis(Builder& b, ValueId x, ValueId indices, int64_t axis);
/// The last axis of `indices` holds coordinates on the axes of `x` after its `batch_dims`.
ValueId gather_nd(Builder& b, ValueId x, ValueId indices, int64_t batch_dims = 0);

// Each writes where the gather of its name reads.
ValueId scatter(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices, ValueId updates,
                int64_t axis);
ValueId scatter_along_axis(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices,
                           ValueId updates, int64_t axis);
ValueId scatter_nd(Builder& b, Scatter::Mode mode, ValueId x, ValueId indices, ValueId updates);

/// The positions of the first `count` elements in sorted order, or of all. For top-k's values,
/// follow it with `gather_along_axis`.
ValueId argsort(Builder& b, ValueId x, int64_t axis, bool descending,
                std::optional<int64_t> count = {});
ValueId cumsum(Builder& b, ValueId x, int64_t axis, bool exclusive = false, bool backward = false);
/// The coordinates (count, rank) of the elements that aren't zero. The count is a decision.
ValueId non_zero(Builder& b, ValueId x);
/// Adds an axis of `depth` at `axis`, with `on` at each index and `off` elsewhere.
ValueId one_hot(Builder& b, ValueId indices, int64_t depth, int64_t axis, Operand on, Operand off,
                DType dtype);
/// Zeroes matrices outside a band of diagonals; a negative count keeps all on that side.
ValueId band_part(Builder& b, ValueId x, int64_t lower, int64_t upper);
/// Replaces `axis` with two: the windows, and the `size` elements of each.
ValueId sliding_windows(Builder& b, ValueId x, int64_t axis, int64_t size, int64_t stride);
/// Reverses the first `lengths[i]` elements along `axis` of each slice `i` of `batch_axis`.
ValueId reverse_sequence(Builder& b, ValueId x, ValueId lengths, int64_t axis, int64_t batch_axis);

}  // namespace pippin::ops
