// Reductions and normalizations.

#include <numeric>

#include "coreml/network/layer.h"

namespace pippin::coreml::network {
namespace {

using Kind = ops::Reduce::Kind;
using ops::call;

/// In the order of the `reduce` layer's modes, and then those that only have layers of their own.
enum class Reduction : uint8_t {
  sum,
  mean,
  product,
  sum_of_logs,
  sum_of_squares,
  l1,
  l2,
  max,
  min,
  argmax,
  log_of_sum,
  log_sum_exp
};

ValueId apply(const Layer& l, Reduction reduction, const Ints& axes, bool keep) {
  auto& b = l.b;
  const ValueId x = l.input();
  const auto reduce = [&](Kind kind, ValueId y) { return ops::reduce(b, kind, y, axes, keep); };
  switch (reduction) {
    case Reduction::sum:
      return reduce(Kind::sum, x);
    case Reduction::mean:
      return reduce(Kind::mean, x);
    case Reduction::product:
      return reduce(Kind::product, x);
    case Reduction::sum_of_logs:
      return reduce(Kind::sum, call(b, Function::log, {ops::add(b, x, l.real(2, 1e-6))}));
    case Reduction::sum_of_squares:
      return reduce(Kind::sum, ops::mul(b, x, x));
    case Reduction::l1:
      return reduce(Kind::sum, call(b, Function::abs, {x}));
    case Reduction::l2:
      return call(b, Function::sqrt, {reduce(Kind::sum, ops::mul(b, x, x))});
    case Reduction::max:
      return reduce(Kind::max, x);
    case Reduction::min:
      return reduce(Kind::min, x);
    case Reduction::argmax:
      return reduce(Kind::argmax, x);
    case Reduction::log_of_sum:
      return call(b, Function::log, {reduce(Kind::sum, x)});
    default:
      return ops::log_sum_exp(b, x, axes, keep);
  }
}

Ints last_axes(size_t count) {
  Ints axes(count);
  std::iota(axes.begin(), axes.end(), -std::ssize(axes));
  return axes;
}

Outputs reduce_planes(const Layer& l) {
  const int axis = l.params.choice(3, "axis", 5);
  return apply(l, static_cast<Reduction>(l.params.choice(1, "mode", 10)),
               axis < 2 ? last_axes(3 - axis) : Ints{axis - 5}, true);
}

template <Reduction reduction>
Outputs reduce_axes(const Layer& l) {
  Ints axes = l.params.integers(1);
  if (l.params.flag(3) || axes.empty()) axes = last_axes(l.rank());
  return apply(l, reduction, axes, l.params.flag(2));
}

template <Kind kind>
Outputs find_extreme(const Layer& l) {
  return ops::reduce(l.b, kind, l.input(), {l.params.integer(1)}, !l.params.flag(2));
}

Outputs softmax(const Layer& l) { return ops::softmax(l.b, l.input(), -3); }
Outputs softmax_nd(const Layer& l) { return ops::softmax(l.b, l.input(), l.params.integer(1)); }

Outputs batchnorm(const Layer& l) {
  auto& b = l.b;
  const int64_t channels = l.size(1, "channels", 1);
  const double epsilon = l.real(10, 1e-5);
  const auto vector = [&](uint32_t field) { return l.weights(field, {channels, 1, 1}); };
  return l.on_planes([&](ValueId x) {
    require(b.shape(x)[1] == channels, "it takes {} channels, but its input has shape {}", channels,
            l.shape());
    ValueId scale = vector(15);
    ValueId shift = vector(16);
    if (l.params.flag(5)) {
      x = ops::normalize(b, x, l.params.flag(6) ? Ints{2, 3} : Ints{0, 2, 3}, epsilon);
    } else {
      scale = ops::mul(b, scale, call(b, Function::rsqrt, {ops::add(b, vector(18), epsilon)}));
      shift = ops::sub(b, shift, ops::mul(b, vector(17), scale));
    }
    return ops::add(b, ops::mul(b, x, scale), shift);
  });
}

Outputs mean_variance_normalize(const Layer& l) {
  const Ints axes = last_axes(l.params.flag(1) ? 3 : 2);
  const ValueId x = l.input();
  if (l.params.flag(2)) return ops::normalize(l.b, x, axes, l.real(3, 1e-6));
  return ops::sub(l.b, x, ops::reduce(l.b, Kind::mean, x, axes, true));
}

Outputs l2_normalize(const Layer& l) {
  const ValueId squares = apply(l, Reduction::sum_of_squares, last_axes(3), true);
  return ops::mul(l.b, l.input(),
                  call(l.b, Function::rsqrt, {ops::add(l.b, squares, l.real(1, 1e-6))}));
}

Outputs layer_norm(const Layer& l) {
  const Ints shape = l.params.integers(1);
  const ValueId gamma = l.weights(3, shape);
  require(with_trailing(l.shape(), static_cast<int>(shape.size()), shape) == l.shape(),
          "its input {} doesn't end in its normalized shape {}", l.shape(), Shape(shape));
  const ValueId y = ops::normalize(l.b, l.input(), last_axes(shape.size()), l.real(2));
  const ValueId scaled = ops::mul(l.b, y, gamma);
  return ops::add(l.b, scaled, l.weights(4, shape));
}

constexpr auto kBatched = LayerKind::batched;
constexpr auto kExact = LayerKind::exact;
constexpr LayerKind kKinds[] = {
    {160, "batchnorm", kBatched, batchnorm},
    {165, "mvn", kBatched, mean_variance_normalize},
    {170, "l2normalize", kBatched, l2_normalize},
    {175, "softmax", kBatched, softmax},
    {280, "reduce", kBatched, reduce_planes},
    {950, "softmaxND", kExact, softmax_nd},
    {1020, "argMin", kExact, find_extreme<Kind::argmin>},
    {1025, "argMax", kExact, find_extreme<Kind::argmax>},
    {1250, "reduceL1", kExact, reduce_axes<Reduction::l1>},
    {1255, "reduceL2", kExact, reduce_axes<Reduction::l2>},
    {1260, "reduceMax", kExact, reduce_axes<Reduction::max>},
    {1265, "reduceMin", kExact, reduce_axes<Reduction::min>},
    {1270, "reduceSum", kExact, reduce_axes<Reduction::sum>},
    {1275, "reduceProd", kExact, reduce_axes<Reduction::product>},
    {1280, "reduceMean", kExact, reduce_axes<Reduction::mean>},
    {1285, "reduceLogSum", kExact, reduce_axes<Reduction::log_of_sum>},
    {1290, "reduceSumSquare", kExact, reduce_axes<Reduction::sum_of_squares>},
    {1295, "reduceLogSumExp", kExact, reduce_axes<Reduction::log_sum_exp>},
    {1350, "layerNormalization", kExact, layer_norm},
};

}  // namespace

std::span<const LayerKind> reduction_layers() { return kKinds; }

}  // namespace pippin::coreml::network
