#include <cmath>

#include "ops/build.h"
#include "ops/resize.h"
#include "support/conformance.h"

namespace pippin::test {
namespace {

using graph::ValueId;
using ops::Function;

class Network {
 public:
  Network(unsigned seed, int64_t size) : b_(seed), size_(size) {}

  graph::Graph build(int layers) && {
    ValueId x = b_.floats({b_.chance(0.2) ? 2 : 1, b_.between(1, 4), size_ + b_.between(0, 9),
                           size_ - b_.between(0, 9)});
    std::vector<ValueId> outputs;
    for (int layer = 0; layer < layers; ++layer) {
      b_.begin_layer("layer" + std::to_string(layer));
      x = layer == 0 ? conv(x, 3, 1) : next(x);
      earlier_.push_back(x);
      if (b_.chance(0.04)) outputs.push_back(x);
    }
    outputs.push_back(x);
    return std::move(b_).with_outputs(outputs);
  }

 private:
  ValueId next(ValueId x) {
    const Shape shape = b_.shape(x);
    const bool can_shrink = std::min(shape[2], shape[3]) > 14;
    const bool can_grow = std::max(shape[2], shape[3]) < size_;
    switch (b_.between(0, 13)) {
      case 0:
        return conv(x, b_.between(2, 4), can_shrink ? 2 : 1);
      case 1:
        return can_grow ? conv(x, b_.between(2, 4), 2, true) : conv(x, 1, 1);
      case 2:
        return depthwise(x);
      case 3:
        return ops::pool(b_, b_.chance(0.5) ? ops::Pool::Kind::max : ops::Pool::Kind::average, x,
                         std::vector<ops::Window>(2, {3, can_shrink ? 2 : 1, 1, 1, 1}));
      case 4:
        return can_grow ? upsample(x) : activate(x);
      case 5:
        return ops::pad(b_, x, {0, 0, b_.between(0, 4), b_.between(0, 4)},
                        {0, 0, b_.between(0, 4), b_.between(0, 4)},
                        static_cast<ops::Pad::Mode>(b_.between(0, 2)));
      case 6:
        return norm(x);
      case 7:
        return ops::mul(b_, x,
                        ops::call(b_, Function::sigmoid,
                                  {ops::reduce(b_, ops::Reduce::Kind::mean, x, {2, 3}, true)}));
      case 8:
      case 9:
        return join(x);
      case 10:
        return activate(x);
      case 11:
        return uneven_conv(x);
      default:
        return conv(x, b_.chance(0.7) ? 3 : 5, 1);
    }
  }

  ValueId conv(ValueId x, int64_t size, int64_t stride, bool transposed = false,
               int64_t outputs = 0) {
    const Shape shape = b_.shape(x);
    if (outputs == 0) outputs = 4 * b_.between(1, 5) + (b_.chance(0.2) ? 1 : 0);
    const int64_t pad = shape[2] < 16 || shape[3] < 16 || b_.chance(0.6) ? size / 2 : 0;
    const auto scale = static_cast<float>(2 / std::sqrt(shape[1] * size * size));
    const ValueId weights = b_.weights(
        {transposed ? shape[1] : outputs, transposed ? outputs : shape[1], size, size}, scale);
    const ValueId y =
        ops::conv(b_, x, weights, b_.weights({outputs}, 0.2F),
                  std::vector<ops::Window>(2, {size, stride, 1, pad, pad}), 1, transposed);
    return b_.chance(0.5) ? activate(y) : y;
  }

  // Dilated, along one axis, or in groups.
  ValueId uneven_conv(ValueId x) {
    const int64_t depth = b_.shape(x)[1];
    const int64_t dilation = b_.between(1, 3);
    const int64_t groups = depth % 4 == 0 && b_.chance(0.3) ? depth / 2 : 1;
    std::vector<ops::Window> windows(2, {3, 1, dilation, dilation, dilation});
    if (b_.chance(0.5)) windows[b_.between(0, 1)] = {};
    const Shape shape{groups > 1 ? depth : 24, depth / groups, windows[0].size, windows[1].size};
    return ops::conv(b_, x, b_.weights(shape, static_cast<float>(1 / std::sqrt(shape[1]))), {},
                     windows, groups);
  }

  ValueId depthwise(ValueId x) {
    const int64_t depth = b_.shape(x)[1];
    const int64_t dilation = b_.between(1, 3);
    return ops::conv(b_, x, b_.weights({depth, 1, 3, 3}, 0.6F), {},
                     std::vector<ops::Window>(2, {3, 1, dilation, dilation, dilation}), depth);
  }

  ValueId activate(ValueId x) {
    if (b_.chance(0.5)) return ops::call(b_, Function::relu, {x});
    if (b_.chance(0.5)) return ops::mul(b_, x, ops::call(b_, Function::sigmoid, {x}));
    return ops::add(b_, ops::mul(b_, x, per_channel(x)), per_channel(x));
  }

  ValueId per_channel(ValueId x) {
    return ops::add(b_, b_.weights({1, b_.shape(x)[1], 1, 1}, 0.5F), 1.0);
  }

  ValueId upsample(ValueId x) {
    const Shape shape = b_.shape(x);
    if (shape[1] % 4 == 0 && b_.chance(0.5)) {
      const ValueId split = ops::reshape(b_, x, {shape[0], shape[1] / 4, 2, 2, shape[2], shape[3]});
      return ops::reshape(b_, ops::transpose(b_, split, {0, 1, 4, 2, 5, 3}),
                          {shape[0], -1, 2 * shape[2], 2 * shape[3]});
    }
    ops::Resize resize;
    resize.linear = b_.chance(0.5);
    resize.sampling = {{{2 * shape[2], 0.5, -0.25}, {2 * shape[3], 0.5, -0.25}}};
    return b_.add(resize, {x});
  }

  // An instance norm, or a group norm as converters spell it.
  ValueId norm(ValueId x) {
    const Shape shape = b_.shape(x);
    if (shape[1] % 2 != 0 || b_.chance(0.5))
      return ops::mul(b_, ops::normalize(b_, x, {2, 3}, 0.01), per_channel(x));
    const ValueId grouped = ops::reshape(b_, x, {shape[0], 2, shape[1] / 2, shape[2], shape[3]});
    const auto mean = [&](ValueId value) {
      return ops::reduce(b_, ops::Reduce::Kind::mean, value, {2, 3, 4}, true);
    };
    const ValueId centred = ops::sub(b_, grouped, mean(grouped));
    const ValueId variance = ops::add(b_, mean(ops::mul(b_, centred, centred)), 0.01);
    return ops::reshape(b_, ops::div(b_, centred, ops::call(b_, Function::sqrt, {variance})),
                        shape);
  }

  // A residual sum or a skip connection, with the larger picture cropped.
  ValueId join(ValueId x) {
    const ValueId other = earlier_[b_.between(0, std::ssize(earlier_) - 1)];
    const auto cropped = [&](ValueId value) {
      std::vector<ops::Range> ranges(2);
      for (const int axis : {2, 3}) {
        const int64_t size = std::min(b_.shape(x)[axis], b_.shape(other)[axis]);
        const int64_t margin = (b_.shape(value)[axis] - size) / 2;
        ranges.push_back({margin, margin + size});
      }
      return ops::slice(b_, value, ranges);
    };
    if (b_.shape(x)[1] + b_.shape(other)[1] < 40 && b_.chance(0.5))
      return ops::concat(b_, {cropped(x), cropped(other)}, 1);
    return ops::add(b_, cropped(conv(x, 1, 1, false, b_.shape(other)[1])), cropped(other));
  }

  RandomBuilder b_;
  int64_t size_;
  std::vector<ValueId> earlier_;
};

}  // namespace

graph::Graph random_network(unsigned seed, int64_t size, int layers) {
  return Network(seed, size).build(layers);
}

}  // namespace pippin::test
