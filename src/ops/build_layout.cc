#include "ops/build.h"

#include "base/arithmetic.h"
#include "ops/concat.h"
#include "ops/reshape.h"
#include "ops/rules.h"
#include "ops/slice.h"
#include "ops/transpose.h"

namespace pippin::ops {
namespace {

// Planning a join takes time quadratic in its parts, so more than these are joined in groups.
constexpr size_t kMaxJoined = 256;

Slice whole_slice(const Shape& shape) {
  Slice op;
  op.begin = Shape::filled(shape.rank(), 0);
  op.step = Shape::filled(shape.rank(), 1);
  op.shape = shape;
  return op;
}

ValueId add_slice(Builder& b, const Slice& op, ValueId x) {
  const Slice whole = whole_slice(b.shape(x));
  const bool changes = op.begin != whole.begin || op.step != whole.step || op.shape != whole.shape;
  return changes ? b.add(op, {x}) : x;
}

}  // namespace

ValueId reshape(Builder& b, ValueId x, const Shape& shape) {
  Reshape op;
  op.shape = shape;
  if (int64_t* open = std::ranges::find(op.shape, -1); open != op.shape.end()) {
    *open = b.shape(x).elements();
    for (const int64_t size : shape) {
      if (size > 0) *open /= size;
    }
  }
  return op.shape == b.shape(x) ? x : b.add(op, {x});
}

ValueId expand_dims(Builder& b, ValueId x, const Ints& axes) {
  const Shape from = b.shape(x);
  const int rank = from.rank() + static_cast<int>(axes.size());
  const Axes added = axes_of(axes, rank);
  require(added.count() == axes.size(), "an axis is named twice");
  Shape shape;
  for (int axis = 0, next = 0; axis < rank; ++axis) shape.push_back(added[axis] ? 1 : from[next++]);
  return reshape(b, x, shape);
}

ValueId squeeze(Builder& b, ValueId x, const Ints& axes) {
  const Shape from = b.shape(x);
  const Axes removed = axes_of(axes, from.rank());
  Shape shape;
  for (int axis = 0; axis < from.rank(); ++axis) {
    require(!removed[axis] || from[axis] == 1, "can't remove axis {} of the shape {}", axis, from);
    if (!removed[axis]) shape.push_back(from[axis]);
  }
  return reshape(b, x, shape);
}

ValueId along_axis(Builder& b, ValueId vector, int64_t axis, int rank) {
  Shape shape = Shape::filled(rank, 1);
  shape[axis_of(axis, rank)] = b.shape(vector).elements();
  return reshape(b, vector, shape);
}

ValueId transpose(Builder& b, ValueId x, const Ints& order) {
  const int rank = b.shape(x).rank();
  Transpose op;
  for (const int64_t axis : order) op.order.push_back(axis_of(axis, rank));
  op.infer(std::array{b.type(x)});
  return std::ranges::is_sorted(op.order) ? x : b.add(op, {x});
}

ValueId move_axis(Builder& b, ValueId x, int64_t from, int64_t to) {
  const int rank = b.shape(x).rank();
  Ints order;
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != axis_of(from, rank)) order.push_back(axis);
  }
  order.insert(order.begin() + axis_of(to, rank), from);
  return transpose(b, x, order);
}

ValueId broadcast_to(Builder& b, ValueId x, const Shape& shape) {
  const Shape from = b.shape(x);
  require(broadcast(from, shape) == shape, "can't broadcast {} to {}", from, shape);
  Shape aligned = Shape::filled(shape.rank() - from.rank(), 1);
  for (const int64_t size : from) aligned.push_back(size);
  Slice op = whole_slice(shape);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (aligned[axis] != shape[axis]) op.step[axis] = 0;
  }
  return add_slice(b, op, reshape(b, x, aligned));
}

ValueId tile(Builder& b, ValueId x, const Ints& repeats) {
  expect_rank(b.type(x), static_cast<int>(repeats.size()));
  for (int axis = 0; axis < std::ssize(repeats); ++axis) {
    if (repeats[axis] == 1) continue;
    Shape shape = b.shape(x);
    const ValueId opened = shape[axis] == 1 ? x : expand_dims(b, x, {axis});
    Shape repeated = b.shape(opened);
    repeated[axis] = repeats[axis];
    x = broadcast_to(b, opened, repeated);
    shape[axis] *= repeats[axis];
    x = reshape(b, x, shape);
  }
  return x;
}

ValueId reverse(Builder& b, ValueId x, const Ints& axes) {
  const int rank = b.shape(x).rank();
  std::vector<Range> ranges(rank);
  for (const int64_t axis : axes) ranges[axis_of(axis, rank)].step = -1;
  return slice(b, x, ranges);
}

std::pair<int64_t, int64_t> Range::resolve(int64_t size) const {
  require(step != 0, "a slice's step can't be 0");
  const int64_t low = step > 0 ? 0 : -1;
  const int64_t high = size + low;
  const auto place = [&](std::optional<int64_t> index, int64_t otherwise) {
    return index ? std::clamp(*index < 0 ? *index + size : *index, low, high) : otherwise;
  };
  const int64_t first = place(begin, step > 0 ? low : high);
  const int64_t last = place(end, step > 0 ? high : low);
  const int64_t stride = std::abs(std::clamp(step, -graph::kMaxElements, graph::kMaxElements));
  return {first, std::max<int64_t>(ceil_div(step > 0 ? last - first : first - last, stride), 0)};
}

ValueId slice(Builder& b, ValueId x, const std::vector<Range>& ranges) {
  Slice op = whole_slice(b.shape(x));
  require(std::ssize(ranges) <= op.shape.rank(), "can't slice {} axes of the shape {}",
          ranges.size(), op.shape);
  for (int axis = 0; axis < std::ssize(ranges); ++axis) {
    std::tie(op.begin[axis], op.shape[axis]) = ranges[axis].resolve(op.shape[axis]);
    op.step[axis] = op.shape[axis] > 1 ? ranges[axis].step : 1;
  }
  return add_slice(b, op, x);
}

ValueId slice(Builder& b, ValueId x, int64_t axis, int64_t begin, int64_t end) {
  std::vector<Range> ranges(axis_of(axis, b.shape(x).rank()));
  ranges.push_back({begin, end});
  return slice(b, x, ranges);
}

std::vector<ValueId> split(Builder& b, ValueId x, int64_t axis, const Ints& sizes) {
  const int64_t total = b.shape(x)[axis_of(axis, b.shape(x).rank())];
  std::vector<ValueId> parts;
  int64_t done = 0;
  for (const int64_t size : sizes) {
    require(size >= 0 && size <= total - done, "the parts don't fit an axis of {}", total);
    parts.push_back(slice(b, x, axis, done, done + size));
    done += size;
  }
  require(done == total, "parts of {} in all don't fill an axis of {}", done, total);
  return parts;
}

ValueId concat(Builder& b, const std::vector<ValueId>& parts, int64_t axis, bool interleave) {
  require(!parts.empty(), "there is nothing to join");
  Concat op;
  op.axis = axis_of(axis, b.shape(parts[0]).rank());
  const bool mixed =
      std::ranges::any_of(parts, [&](ValueId part) { return !is_integer(b.type(part).dtype); });
  std::vector<ValueId> kept;
  kept.reserve(parts.size());
  for (const ValueId part : parts) {
    kept.push_back(mixed && is_integer(b.type(part).dtype) ? cast(b, part, DType::float32) : part);
  }
  const Type type = op.infer(b.graph().types(kept))[0];
  if (interleave) return reshape(b, stack(b, kept, op.axis + 1), type.shape);
  std::erase_if(kept, [&](ValueId part) { return b.shape(part).elements() == 0; });
  if (kept.empty()) return filled(b, type, 0);
  if (kept.size() <= kMaxJoined) return kept.size() == 1 ? kept[0] : b.add(op, kept);
  std::vector<ValueId> groups;
  for (size_t first = 0; first < kept.size(); first += kMaxJoined) {
    const size_t end = std::min(first + kMaxJoined, kept.size());
    groups.push_back(concat(b, {kept.data() + first, kept.data() + end}, axis));
  }
  return concat(b, groups, axis);
}

ValueId stack(Builder& b, const std::vector<ValueId>& parts, int64_t axis) {
  std::vector<ValueId> opened;
  opened.reserve(parts.size());
  for (const ValueId part : parts) opened.push_back(expand_dims(b, part, {axis}));
  return concat(b, opened, axis);
}

ValueId pad(Builder& b, ValueId x, const Shape& before, const Shape& after, Pad::Mode mode,
            double value) {
  Pad op;
  op.mode = mode;
  op.before = before;
  op.after = after;
  op.value = value;
  return op.infer(std::array{b.type(x)})[0].shape == b.shape(x) ? x : b.add(op, {x});
}

}  // namespace pippin::ops
