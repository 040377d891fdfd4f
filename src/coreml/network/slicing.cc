// Layers that cut tensors apart and join them.

#include "coreml/network/layer.h"

namespace pippin::coreml::network {
namespace {

Outputs concat(const Layer& l) { return ops::concat(l.b, l.alike(), l.params.flag(100) ? -5 : -3); }

Outputs concat_nd(const Layer& l) {
  return ops::concat(l.b, l.alike(), l.params.integer(1), l.params.flag(2));
}

Outputs stack(const Layer& l) { return ops::stack(l.b, l.alike(), l.params.integer(1)); }

Outputs split_evenly(const Layer& l, int64_t axis) {
  const int64_t length = l.shape()[ops::axis_of(axis, l.rank())];
  const auto parts = static_cast<int64_t>(l.output_count);
  require(parts > 0 && parts <= length, "it can't split a size of {} into {} parts", length, parts);
  Ints sizes(parts, length / parts);
  // What is left over goes to the first parts.
  std::fill_n(sizes.begin(), length % parts, length / parts + 1);
  return ops::split(l.b, l.raw(), axis, sizes);
}

Outputs split(const Layer& l) { return split_evenly(l, -3); }

Outputs split_nd(const Layer& l) {
  const Ints sizes = l.params.integers(3);
  if (sizes.empty()) return split_evenly(l, l.params.integer(1));
  for (const int64_t size : sizes) checked_size(size, "a part's size");
  return ops::split(l.b, l.raw(), l.params.integer(1), sizes);
}

Outputs slice_planes(const Layer& l) {
  const int axis = ops::axis_of(l.params.choice(4, "axis", 3) - 3, l.rank());
  std::vector<ops::Range> ranges(axis + 1);
  ranges[axis] = {l.params.integer(1), l.params.integer(2), l.size(3, "stride", 1)};
  return ops::slice(l.b, l.raw(), ranges);
}

/// Both kinds of slice have the same fields; the dynamic one's inputs replace them.
Outputs slice(const Layer& l) {
  const auto argument = [&](size_t input, uint32_t field, int64_t fallback) {
    Ints values = l.has(input) ? l.known_integers(input) : l.params.integers(field);
    if (values.empty()) values.assign(l.rank(), fallback);
    // coremltools writes its defaults for five axes, whatever the rank.
    require(std::ssize(values) >= l.rank(), "it has {} bounds for the shape {}", values.size(),
            l.shape());
    return values;
  };
  const Ints begin = argument(1, 1, 0);
  const Ints end = argument(2, 3, kMaxSize);
  const Ints step = argument(3, 5, 1);
  const Ints from_start = argument(4, 2, 0);
  const Ints to_end = argument(5, 4, 0);
  const Ints dropped = argument(6, 6, 0);
  std::vector<ops::Range> ranges(l.rank());
  Ints squeezed;
  for (int axis = 0; axis < l.rank(); ++axis) {
    ops::Range& range = ranges[axis];
    if (dropped[axis] != 0) {
      const int64_t length = l.shape()[axis];
      require(begin[axis] >= -length && begin[axis] < length, "index {} is outside a size of {}",
              begin[axis], length);
      range.begin = (begin[axis] + length) % length;
      range.end = *range.begin + 1;
      squeezed.push_back(axis);
      continue;
    }
    if (from_start[axis] == 0) range.begin = begin[axis];
    if (to_end[axis] == 0) range.end = end[axis];
    range.step = step[axis];
  }
  return ops::squeeze(l.b, ops::slice(l.b, l.raw(), ranges), squeezed);
}

constexpr LayerKind kKinds[] = {
    {320, "concat", LayerKind::batched, concat},
    {330, "split", LayerKind::batched, split},
    {350, "slice", LayerKind::batched, slice_planes},
    {925, "stack", LayerKind::exact, stack},
    {975, "splitND", LayerKind::exact, split_nd},
    {980, "concatND", LayerKind::exact, concat_nd},
    {995, "sliceStatic", LayerKind::exact, slice},
    {1000, "sliceDynamic", LayerKind::exact, slice},
};

}  // namespace

std::span<const LayerKind> slicing_layers() { return kKinds; }

}  // namespace pippin::coreml::network
