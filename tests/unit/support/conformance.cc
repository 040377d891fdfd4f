#include "support/conformance.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "ops/build_boxes.h"
#include "ops/build_indexing.h"
#include "ops/build_recurrent.h"
#include "ops/moments.h"
#include "ops/random.h"
#include "ops/resize.h"
#include "ops/shuffle.h"

namespace pippin::test {
namespace {

using graph::ValueId;
using ops::Function;

int64_t one_of(RandomBuilder& b, std::initializer_list<int64_t> choices) {
  return choices.begin()[b.between(0, std::ssize(choices) - 1)];
}

int64_t channels(RandomBuilder& b) { return one_of(b, {1, 2, 3, 5, 8, 12, 16, 21, 32, 40, 67}); }

ValueId picture(RandomBuilder& b, int64_t depth, int64_t least = 1) {
  return b.floats(
      {one_of(b, {1, 1, 2}), depth, least + b.between(0, 20), least + b.between(0, 27)});
}

Shape any_shape(RandomBuilder& b, int64_t least_rank = 1) {
  Shape shape;
  for (int64_t rank = b.between(least_rank, 5); rank > 0; --rank) {
    shape.push_back(shape.elements() > 2000 ? 2 : one_of(b, {1, 2, 3, 7, 16, 37, 70}));
  }
  return shape;
}

Shape broadcastable(RandomBuilder& b, const Shape& shape) {
  Shape result;
  for (auto axis = static_cast<int>(b.chance(0.3) ? b.between(0, shape.rank()) : 0);
       axis < shape.rank(); ++axis) {
    result.push_back(b.chance(0.3) ? 1 : shape[axis]);
  }
  return result;
}

ops::Ints some_axes(RandomBuilder& b, int rank) {
  ops::Ints axes{b.between(0, rank - 1)};
  for (int axis = 0; axis < rank; ++axis) {
    if (axis != axes.front() && b.chance(0.3)) axes.push_back(axis);
  }
  return axes;
}

ops::Window any_window(RandomBuilder& b) {
  const int64_t size = one_of(b, {1, 2, 3, 3, 4, 5, 7});
  return {size, one_of(b, {1, 1, 2, 3}), one_of(b, {1, 1, 1, 2}), b.between(0, size),
          b.between(0, size)};
}

// What the passes fold into a product.
ValueId with_epilogue(RandomBuilder& b, ValueId y) {
  if (b.chance(0.4)) y = ops::add(b, y, b.floats(b.shape(y)));
  if (b.chance(0.3)) y = ops::call(b, Function::leaky_relu, {y, 0.2});
  return b.chance(0.3) ? ops::call(b, Function::clip, {y, -2.0, 3.0}) : y;
}

ValueId add_conv(RandomBuilder& b, const Shape& in_out_groups,
                 const std::vector<ops::Window>& windows, bool transposed) {
  const int64_t groups = in_out_groups[2];
  const int64_t inputs = in_out_groups[0];
  const int64_t outputs = in_out_groups[1];
  const int64_t least = transposed ? 16 : std::max(windows[0].span(), windows[1].span());
  const Shape shape{groups * (transposed ? inputs : outputs), transposed ? outputs : inputs,
                    windows[0].size, windows[1].size};
  const auto scale = static_cast<float>(2 / std::sqrt(inputs * shape[2] * shape[3]));
  const ValueId x = picture(b, groups * inputs, least);
  const ValueId weights =
      b.chance(0.1) ? ops::mul(b, b.floats(shape), double{scale}) : b.weights(shape, scale);
  return with_epilogue(
      b, ops::conv(b, x, weights, b.weights({groups * outputs}), windows, groups, transposed));
}

ValueId any_conv(RandomBuilder& b, unsigned seed) {
  const int64_t groups = one_of(b, {1, 1, 1, 2, 6});
  const Shape sizes{groups > 1 ? b.between(1, 9) : channels(b),
                    groups > 1 ? b.between(1, 18) : channels(b), groups};
  return add_conv(b, sizes, {any_window(b), any_window(b)}, seed % 3 == 0);
}

// Those that real networks have, and that fast algorithms take.
ValueId square_conv(RandomBuilder& b, unsigned seed) {
  const int64_t size = one_of(b, {1, 2, 3, 3, 3, 4, 5, 7, 9});
  const int64_t stride = one_of(b, {1, 1, 2});
  std::vector<ops::Window> windows(2, {size, stride});
  for (ops::Window& window : windows) window.pad_begin = b.between(0, size / 2);
  for (ops::Window& window : windows) window.pad_end = b.between(0, size / 2);
  return add_conv(b, {size > 5 ? one_of(b, {3, 16}) : channels(b), channels(b), 1}, windows,
                  seed % 3 == 0);
}

// Along one axis, as in audio models and factorized filters.
ValueId line_conv(RandomBuilder& b, unsigned seed) {
  const bool transposed = seed % 4 == 0;
  const int64_t size = one_of(b, {3, 3, 4, 5, 7, 11});
  const int64_t stride = one_of(b, {1, 1, 2, transposed ? 5 : 1});
  std::vector<ops::Window> windows(2);
  windows[b.between(0, 1)] = {size, stride, size == 3 ? b.between(1, 3) : 1, b.between(0, size / 2),
                              b.between(0, size / 2)};
  return add_conv(b, {one_of(b, {32, 45}), one_of(b, {24, 37}), 1}, windows, transposed);
}

// With a small dilation Winograd takes these; with a large one most taps fall into the padding.
ValueId dilated_conv(RandomBuilder& b, unsigned seed) {
  const int64_t dilation = one_of(b, {2, 2, 3, 9});
  const int64_t pad = dilation == 9 ? 9 : b.between(0, dilation);
  const std::vector<ops::Window> windows(2, {3, seed % 5 == 0 ? 2 : 1, dilation, pad, pad});
  const Shape shape{one_of(b, {16, 21}), one_of(b, {21, 48}), 3, 3};
  const ValueId x = picture(b, shape[1], 7);
  return with_epilogue(b, ops::conv(b, x, b.weights(shape, 0.1F), b.weights({shape[0]}), windows));
}

// Filters along long rows with few outputs, as audio models have them.
ValueId narrow_conv(RandomBuilder& b, unsigned /*seed*/) {
  const Shape shape{one_of(b, {1, 2, 3, 8}), b.between(1, 5), b.between(1, 3), b.between(3, 40)};
  const ValueId x = b.floats({b.between(1, 2), shape[1], b.between(3, 5), b.between(150, 400)});
  const ops::Window columns{shape[3], b.between(1, 2), 1, b.between(0, 9), b.between(0, 9)};
  return ops::conv(b, x, b.weights(shape), b.weights({shape[0]}), {{shape[2]}, columns});
}

ValueId depthwise_conv(RandomBuilder& b, unsigned seed) {
  return add_conv(b, {1, 1, channels(b)}, {any_window(b), any_window(b)}, seed % 5 == 0);
}

ValueId matmul(RandomBuilder& b, unsigned seed) {
  const int64_t rows = one_of(b, {1, 2, 5, 13, 50});
  const int64_t depth = one_of(b, {1, 3, 16, 65, 700});
  const int64_t columns = one_of(b, {1, 4, 17, 48, 100});
  Shape left = b.chance(0.5) ? Shape{} : Shape{b.between(1, 3), b.between(1, 3)};
  Shape right = seed % 2 == 0 ? Shape{} : broadcastable(b, left);
  left = broadcastable(b, left);
  const bool flip_left = b.chance(0.2);
  const bool flip_right = b.chance(0.5);
  for (const int64_t size : {flip_left ? depth : rows, flip_left ? rows : depth})
    left.push_back(size);
  for (const int64_t size : {flip_right ? columns : depth, flip_right ? depth : columns})
    right.push_back(size);
  const ValueId x = ops::mul(b, b.floats(left), 1 / std::sqrt(depth));
  const ValueId y =
      ops::matmul(b, x, seed % 4 < 2 ? b.weights(right) : b.floats(right), flip_left, flip_right);
  return with_epilogue(b, b.chance(0.5) ? ops::add(b, y, b.weights({columns})) : y);
}

ValueId pool(RandomBuilder& b, unsigned seed) {
  const std::vector windows{any_window(b), any_window(b)};
  const ValueId x = picture(b, channels(b), std::max(windows[0].span(), windows[1].span()));
  return ops::pool(b, static_cast<ops::Pool::Kind>(seed % 3), x, windows, b.chance(0.5));
}

ValueId resize(RandomBuilder& b, unsigned seed) {
  const ValueId x = picture(b, channels(b));
  ops::Resize op;
  op.linear = seed % 2 == 0;
  for (const int axis : {0, 1}) {
    const int64_t size = b.between(1, 45);
    const double scale = static_cast<double>(b.shape(x)[2 + axis]) / static_cast<double>(size);
    op.sampling[axis] = {size, scale, b.chance(0.5) ? 0 : (scale - 1) / 2};
  }
  return b.add(op, {x});
}

ValueId pad(RandomBuilder& b, unsigned seed) {
  const Shape shape = any_shape(b);
  const auto mode = static_cast<ops::Pad::Mode>(seed % 3);
  std::array<Shape, 2> sides;
  for (Shape& side : sides) {
    for (const int64_t size : shape)
      side.push_back(
          b.between(0, mode == ops::Pad::Mode::reflect ? std::min<int64_t>(size - 1, 3) : 2));
  }
  return ops::pad(b, seed % 4 == 0 ? b.integers(shape) : b.floats(shape), sides[0], sides[1], mode,
                  3);
}

ValueId concat(RandomBuilder& b, unsigned /*seed*/) {
  Shape shape = any_shape(b);
  const auto axis = static_cast<int>(b.between(0, shape.rank() - 1));
  std::vector<ValueId> parts;
  for (int64_t count = b.between(2, 4); count > 0; --count) {
    shape[axis] = b.between(1, 20);
    parts.push_back(b.chance(0.2) ? b.weights(shape) : b.floats(shape));
  }
  return ops::concat(b, parts, axis);
}

ValueId shuffle(RandomBuilder& b, unsigned seed) {
  ops::Shuffle op;
  op.block = one_of(b, {2, 3, 8});
  op.to_space = seed % 2 == 0;
  op.channel_major = seed % 4 < 2;
  const int64_t side = op.to_space ? 1 : op.block;
  const int64_t depth = b.between(1, 5) * (op.to_space ? op.block * op.block : 1);
  return b.add(
      op, {b.floats({b.between(1, 2), depth, side * b.between(1, 6), side * b.between(1, 9)})});
}

ValueId shuffled_conv(RandomBuilder& b, unsigned /*seed*/) {
  ops::Shuffle op;
  op.block = b.between(2, 3);
  op.to_space = op.channel_major = true;
  const int64_t outputs = b.between(6, 11) * op.block * op.block;
  return b.add(op, {add_conv(b, {3, outputs, 1}, {{2}, {1}}, false)});
}

// Slices, transposes and reshapes in a row.
ValueId views(RandomBuilder& b, unsigned /*seed*/) {
  ValueId x = ops::call(b, Function::abs, {b.floats(any_shape(b, 2))});
  for (int64_t count = b.between(1, 5); count > 0; --count) {
    const Shape shape = b.shape(x);
    ops::Ints order(shape.rank());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), b.random);
    std::vector<ops::Range> ranges;
    for (const int64_t size : shape)
      ranges.push_back({b.between(0, size - 1), {}, one_of(b, {1, 1, 2, -1})});
    const int64_t kind = b.between(0, 3);
    if (kind == 0) x = ops::transpose(b, x, order);
    if (kind == 1) x = ops::slice(b, x, ranges);
    if (kind == 2) x = ops::reshape(b, x, {shape[static_cast<int>(order[0])], 1, -1});
    if (kind == 3) x = ops::sub(b, x, b.weights(broadcastable(b, shape)));
  }
  return x;
}

ValueId float_function(RandomBuilder& b, unsigned seed) {
  const auto function = static_cast<Function>(seed % (static_cast<int>(Function::select) + 1));
  const Shape shape = any_shape(b, 0);
  std::vector<ops::Operand> operands{
      ops::mul(b, b.floats(shape), b.chance(0.5) || function == Function::tan ? 1.0 : 4.0)};
  for (int i = 1; i < arity_of(function); ++i) {
    operands.push_back(b.chance(0.2) ? ops::Operand(0.75) : b.floats(broadcastable(b, shape)));
  }
  return ops::call(b, function, operands);
}

ValueId integer_function(RandomBuilder& b, unsigned seed) {
  std::vector<Function> functions;
  for (int i = 0; i <= static_cast<int>(Function::select); ++i) {
    if (takes_integers(static_cast<Function>(i))) functions.push_back(static_cast<Function>(i));
  }
  const Function function = functions[seed % functions.size()];
  const Shape shape = any_shape(b);
  std::vector<ops::Operand> operands{
      ops::cast(b, ops::mul(b, b.floats(shape), 16.0), DType::int32)};
  for (int i = 1; i < arity_of(function); ++i)
    operands.emplace_back(b.integers(broadcastable(b, shape)));
  const ValueId y = ops::call(b, function, operands);
  return b.chance(0.5) ? y : ops::cast(b, y, DType::float32);
}

ValueId reduce(RandomBuilder& b, unsigned seed) {
  using Kind = ops::Reduce::Kind;
  const auto kind = static_cast<Kind>(seed % 7);
  const Shape shape = kind == Kind::product ? Shape{3, 2, 11} : any_shape(b);
  ops::Ints axes = some_axes(b, shape.rank());
  if (kind == Kind::argmax || kind == Kind::argmin || kind == Kind::product) axes.resize(1);
  const bool integers = b.chance(0.3) && kind != Kind::product;
  return ops::reduce(b, kind, integers ? b.integers(shape) : ops::add(b, b.floats(shape), 0.5),
                     axes, b.chance(0.5));
}

ValueId softmax(RandomBuilder& b, unsigned /*seed*/) {
  const Shape shape = any_shape(b);
  return ops::softmax(b, ops::mul(b, b.floats(shape), b.chance(0.5) ? 2.0 : 128.0),
                      b.between(0, shape.rank() - 1));
}

ValueId normalize(RandomBuilder& b, unsigned seed) {
  if (seed % 2 == 0)
    return ops::normalize(b, ops::add(b, picture(b, channels(b), 2), 8.0), {2, 3}, 1e-3);
  const Shape shape = any_shape(b);
  return ops::normalize(b, b.floats(shape), some_axes(b, shape.rank()), 1e-3);
}

ValueId moments(RandomBuilder& b, unsigned /*seed*/) {
  return b.add(ops::Moments{}, {picture(b, channels(b))});
}

// Floats or integers of any shape, in memory that is often strided, and one of their axes.
std::pair<ValueId, int> with_axis(RandomBuilder& b) {
  const Shape shape = any_shape(b);
  const ValueId x = b.chance(0.3) ? b.integers(shape) : b.floats(shape);
  return {ops::move_axis(b, x, 0, b.chance(0.5) ? 0 : -1),
          static_cast<int>(b.between(0, shape.rank() - 1))};
}

Shape resized(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

ValueId gather(RandomBuilder& b, unsigned seed) {
  const auto [x, axis] = with_axis(b);
  const int64_t count = b.between(1, 40);
  if (seed % 2 == 0) return ops::gather(b, x, b.integers({count}), axis);
  return ops::gather_along_axis(b, x, b.integers(resized(b.shape(x), axis, count)), axis);
}

ValueId scatter(RandomBuilder& b, unsigned seed) {
  const auto [x, axis] = with_axis(b);
  const auto mode = static_cast<ops::Scatter::Mode>(seed % 7);
  const Shape shape = resized(b.shape(x), axis, b.between(1, 6));
  const ValueId updates =
      ops::add(b, is_integer(b.type(x).dtype) ? b.integers(shape) : b.floats(shape), 2.0);
  if (seed % 2 == 0) return ops::scatter(b, mode, x, b.integers({shape[axis]}), updates, axis);
  return ops::scatter_along_axis(b, mode, x, b.integers(shape), updates, axis);
}

ValueId sort(RandomBuilder& b, unsigned seed) {
  const auto [x, axis] = with_axis(b);
  return ops::argsort(b, x, axis, seed % 2 == 0,
                      b.chance(0.3) ? 1 : b.between(1, b.shape(x)[axis]));
}

ValueId scan(RandomBuilder& b, unsigned seed) {
  const auto [x, axis] = with_axis(b);
  return ops::cumsum(b, x, axis, seed % 2 == 0, seed % 3 == 0);
}

ValueId random(RandomBuilder& b, unsigned seed) {
  ops::Random op;
  op.shape = any_shape(b, 0);
  op.stream = seed;
  return b.add(op, {b.integers({1})});
}

ValueId suppress(RandomBuilder& b, unsigned seed) {
  const int64_t batch = b.between(1, 3);
  const int64_t count = b.between(1, 150);
  return ops::non_maximum_suppression(b, {b.floats({batch, count, 4}), b.floats({batch, count, 3}),
                                          0.1, 0.2, b.between(1, 60), seed % 2 == 0})
      .indices;
}

ValueId recurrent(RandomBuilder& b, unsigned seed) {
  const int64_t gates = std::array{1, 3, 3, 4}[seed % 4];
  const Shape state{one_of(b, {1, 1, 2, 7}), one_of(b, {1, 5, 16, 43, 150})};
  const Shape weights{gates * state[1], state[1]};
  const auto scale = static_cast<float>(1 / std::sqrt(state[1]));
  const auto function = [](Function which) {
    return [which](graph::Builder& cell, ValueId x) { return ops::call(cell, which, {x}); };
  };
  ops::Recurrence layer{.x = b.floats({b.between(1, 5), state[0], 6}),
                        .hidden = b.chance(0.5) ? b.floats(state) : b.weights(state),
                        .input_weights = b.weights({weights[0], 6}),
                        .hidden_weights = b.chance(0.1)
                                              ? ops::mul(b, b.floats(weights), double{scale})
                                              : b.weights(weights, scale),
                        .bias = b.weights({weights[0]}),
                        .backward = b.chance(0.5),
                        .activation = function(Function::tanh),
                        .gate_activation = function(Function::sigmoid)};
  if (seed % 4 == 1) layer.hidden_bias = b.weights({weights[0]});
  if (gates == 1) return ops::rnn(b, layer).sequence;
  if (gates == 3) return ops::gru(b, layer, seed % 4 == 2).sequence;
  ops::LstmCell cell{.cell = b.floats(state),
                     .output_activation = function(Function::tanh),
                     .coupled = b.chance(0.3)};
  if (b.chance(0.5)) cell.peephole = b.weights({3 * state[1]});
  const ops::Recurred result = ops::lstm(b, layer, cell);
  return ops::add(b, result.sequence, ops::mul(b, result.hidden, result.cell));
}

constexpr std::array kFamilies{
    Family{"any_conv", any_conv},
    Family{"square_conv", square_conv},
    Family{"line_conv", line_conv},
    Family{"dilated_conv", dilated_conv},
    Family{"narrow_conv", narrow_conv},
    Family{"depthwise_conv", depthwise_conv},
    Family{"matmul", matmul},
    Family{"pool", pool},
    Family{"resize", resize},
    Family{"pad", pad},
    Family{"concat", concat},
    Family{"shuffle", shuffle},
    Family{"shuffled_conv", shuffled_conv},
    Family{"views", views},
    Family{"float_function", float_function},
    Family{"integer_function", integer_function},
    Family{"reduce", reduce},
    Family{"softmax", softmax},
    Family{"normalize", normalize},
    Family{"moments", moments},
    Family{"gather", gather},
    Family{"scatter", scatter},
    Family{"sort", sort},
    Family{"scan", scan},
    Family{"random", random},
    Family{"suppress", suppress},
    Family{"recurrent", recurrent},
};

}  // namespace

graph::Graph Family::make(unsigned seed) const {
  RandomBuilder b(seed);
  const ValueId y = add(b, seed);
  return std::move(b).with_outputs({y});
}

std::span<const Family> conformance_families() { return kFamilies; }

}  // namespace pippin::test
