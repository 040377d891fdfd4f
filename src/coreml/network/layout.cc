// Layers that rearrange, repeat or make elements.

#include <numeric>

#include "coreml/network/layer.h"

namespace pippin::coreml::network {
namespace {

/// Moves channels behind the rows and columns if the layer's order says so.
ValueId in_order(const Layer& l, uint32_t order) {
  const bool channel_last = l.params.choice(order, "order", 2) == 1;
  return channel_last ? ops::move_axis(l.b, l.raw(), -3, -1) : l.raw();
}

/// Reshapes to sizes of which one may be -1.
ValueId reshape_to(const Layer& l, ValueId x, const Ints& sizes) {
  Ints known = sizes;
  std::ranges::replace(known, -1, 1);
  checked_shape(known);
  return ops::reshape(l.b, x, Shape(sizes));
}

Outputs flatten(const Layer& l) {
  return ops::reshape(l.b, in_order(l, 1), with_trailing(l.shape(), 3, {-1, 1, 1}));
}

Outputs reshape_planes(const Layer& l) {
  Ints target = l.params.integers(1);
  require(target.size() == 3 || target.size() == 4, "targetShape has {} values, not 3 or 4",
          target.size());
  Shape leading = with_trailing(l.shape(), 3, {});
  if (target.size() == 4) {
    if (leading.rank() == 2) {
      // The usual 1 means that each step is reshaped alone.
      const bool keeps_steps =
          target[0] == 1 && checked_shape(target).elements() * leading[1] != l.shape().elements();
      if (!keeps_steps) leading[0] = target[0];
    } else if (target[0] != 1) {
      leading = {target[0], leading.elements()};
    }
    target.erase(target.begin());
  }
  const bool channel_last = l.params.flag(2);
  if (channel_last) std::rotate(target.begin(), target.begin() + 1, target.end());
  target.insert(target.begin(), leading.begin(), leading.end());
  const ValueId y = reshape_to(l, in_order(l, 2), target);
  return channel_last ? ops::move_axis(l.b, y, -1, -3) : y;
}

Outputs permute(const Layer& l) {
  const Ints axes = l.params.integers(1);
  if (axes.empty()) return l.raw();
  require(axes.size() == 4 && std::ranges::is_permutation(axes, Ints{0, 1, 2, 3}),
          "its axes aren't a permutation of 0, 1, 2, 3");
  const int rank = l.rank();
  require(rank == 5 || (axes[0] == 0 && rank >= 3), "its input needs 5 axes, but has shape {}",
          l.shape());
  // The four axes are sequence, channel, height and width; the batch stays.
  const auto place = [&](int64_t axis) { return axis == 0 ? 0 : rank - 4 + axis; };
  Ints order(rank);
  std::iota(order.begin(), order.end(), 0);
  for (int i = 0; i < 4; ++i) order[place(i)] = place(axes[i]);
  return ops::transpose(l.b, l.raw(), order);
}

Outputs transpose(const Layer& l) {
  // An input that was turned into a picture has gained leading axes of size 1.
  const Ints order = l.params.integers(1);
  Ints gained(std::max<int64_t>(l.rank() - std::ssize(order), 0));
  std::iota(gained.begin(), gained.end(), 0);
  const ValueId y = ops::transpose(l.b, ops::squeeze(l.b, l.raw(), gained), order);
  return ops::expand_dims(l.b, y, gained);
}

Outputs reverse(const Layer& l) {
  const Ints flags = l.params.integers(1);
  require(std::ssize(flags) == l.rank(), "it has {} flags for the shape {}", flags.size(),
          l.shape());
  Ints axes;
  for (int axis = 0; axis < l.rank(); ++axis) {
    if (flags[axis] != 0) axes.push_back(axis);
  }
  return ops::reverse(l.b, l.raw(), axes);
}

Outputs squeeze(const Layer& l) {
  Ints axes = l.params.integers(1);
  if (l.params.flag(2)) {
    axes.clear();
    for (int axis = 0; axis < l.rank(); ++axis) {
      if (l.shape()[axis] == 1) axes.push_back(axis);
    }
  }
  return ops::squeeze(l.b, l.raw(), axes);
}

Outputs expand_dims(const Layer& l) { return ops::expand_dims(l.b, l.raw(), l.params.integers(1)); }

Outputs flatten_to_2d(const Layer& l) {
  const int64_t given = l.params.integer(1);
  const int axis = given == l.rank() ? l.rank() : ops::axis_of(given, l.rank());
  const Shape shape = l.shape();
  return ops::reshape(l.b, l.raw(),
                      {Shape(std::span(shape.begin(), axis)).elements(),
                       Shape(std::span(shape.begin() + axis, shape.end())).elements()});
}

template <Sizes sizes>
Outputs reshape(const Layer& l) {
  return reshape_to(l, l.raw(), l.sizes(sizes, 1, 1));
}

Outputs rank_preserving_reshape(const Layer& l) {
  Ints target = l.params.integers(1);
  require(std::ssize(target) == l.rank(), "targetShape has {} values for the shape {}",
          target.size(), l.shape());
  for (int axis = 0; axis < l.rank(); ++axis) {
    if (target[axis] == 0) target[axis] = l.shape()[axis];
  }
  return reshape_to(l, l.raw(), target);
}

template <Sizes sizes>
Outputs broadcast(const Layer& l) {
  return ops::broadcast_to(l.b, l.raw(), checked_shape(l.sizes(sizes, 1, 1)));
}

template <Sizes sizes>
Outputs fill(const Layer& l) {
  return ops::filled(l.b, {DType::float32, checked_shape(l.sizes(sizes, 0, 2))}, l.real(1));
}

Outputs tile(const Layer& l) {
  Ints repeats = l.has(1) ? l.known_integers(1) : l.params.integers(1);
  require(std::ssize(repeats) <= l.rank(), "it has {} repeats for the shape {}", repeats.size(),
          l.shape());
  checked_shape(repeats);
  repeats.insert(repeats.begin(), l.rank() - repeats.size(), 1);
  return ops::tile(l.b, l.raw(), repeats);
}

Outputs sequence_repeat(const Layer& l) {
  Ints repeats(l.rank(), 1);
  repeats[ops::axis_of(-5, l.rank())] = std::max<int64_t>(l.size(1, "nRepetitions"), 1);
  return ops::tile(l.b, l.raw(), repeats);
}

Outputs constant_pad(const Layer& l) {
  const Ints amounts = l.has(1) ? l.known_integers(1) : l.params.integers(2);
  require(std::ssize(amounts) == int64_t{2} * l.rank(), "it has {} amounts for the shape {}",
          amounts.size(), l.shape());
  std::array<Shape, 2> sides;
  for (int i = 0; i < 2 * l.rank(); ++i) {
    int64_t amount = checked_size(amounts[i], "the padding");
    if (l.params.flag(3)) amount = std::max<int64_t>(amount - l.shape()[i / 2], 0);
    sides[i % 2].push_back(amount);
  }
  return ops::pad(l.b, l.input(), sides[0], sides[1], ops::Pad::Mode::constant, l.real(1));
}

Outputs load_constant(const Layer& l) {
  const Ints shape = l.params.integers(1);
  require(shape.size() == 3, "its shape has {} values, not 3", shape.size());
  return l.weights(2, {1, 1, shape[0], shape[1], shape[2]}, 2);
}

Outputs load_constant_nd(const Layer& l) {
  const Ints shape = l.params.integers(1);
  return l.weights(2, shape.empty() ? Ints{1} : shape);
}

Outputs get_shape(const Layer& l) { return ops::integers(l.b, l.sizes(Sizes::like, 0, 0)); }

constexpr auto kExact = LayerKind::exact;
constexpr LayerKind kKinds[] = {
    {290, "loadConstant", kExact, load_constant},
    {300, "reshape", kExact, reshape_planes},
    {301, "flatten", LayerKind::batched, flatten},
    {310, "permute", kExact, permute},
    {340, "sequenceRepeat", kExact, sequence_repeat},
    {920, "tile", kExact, tile},
    {960, "reverse", kExact, reverse},
    {985, "transpose", kExact, transpose},
    {1065, "getShape", kExact, get_shape},
    {1070, "loadConstantND", kExact, load_constant_nd},
    {1080, "fillLike", kExact, fill<Sizes::like>},
    {1085, "fillStatic", kExact, fill<Sizes::fixed>},
    {1090, "fillDynamic", kExact, fill<Sizes::dynamic>},
    {1100, "broadcastToLike", kExact, broadcast<Sizes::like>},
    {1105, "broadcastToStatic", kExact, broadcast<Sizes::fixed>},
    {1110, "broadcastToDynamic", kExact, broadcast<Sizes::dynamic>},
    {1120, "squeeze", kExact, squeeze},
    {1125, "expandDims", kExact, expand_dims},
    {1130, "flattenTo2D", kExact, flatten_to_2d},
    {1135, "reshapeLike", kExact, reshape<Sizes::like>},
    {1140, "reshapeStatic", kExact, reshape<Sizes::fixed>},
    {1145, "reshapeDynamic", kExact, reshape<Sizes::dynamic>},
    {1150, "rankPreservingReshape", kExact, rank_preserving_reshape},
    {1155, "constantPad", kExact, constant_pad},
};

}  // namespace

std::span<const LayerKind> layout_layers() { return kKinds; }

}  // namespace pippin::coreml::network
