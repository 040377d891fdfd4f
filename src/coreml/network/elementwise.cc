// Layers that work on each element alone.

#include "coreml/network/layer.h"
#include "coreml/network/weights.h"

namespace pippin::coreml::network {
namespace {

using ops::call;
using ops::Operand;

ValueId affine(graph::Builder& b, ValueId x, double scale, double shift) {
  if (scale != 1) x = ops::mul(b, x, scale);
  return shift != 0 ? ops::add(b, x, shift) : x;
}

/// A parameter with one value, or one for each channel.
ValueId per_channel(const Layer& l, const Message& values, ValueId x) {
  if (count_weights(values) == 1) return l.weights(values, {1});
  const Shape shape = l.b.shape(x);
  return l.weights(values, {shape[ops::axis_of(-3, shape.rank())], 1, 1});
}

Outputs activation(const Layer& l) { return activate(l.b, l.params, l.input(), &l); }

Outputs unary(const Layer& l) {
  auto& b = l.b;
  const ValueId x = affine(b, l.input(), l.real(5, 1), l.real(4));
  const double alpha = l.real(2);
  const double epsilon = l.real(3, 1e-6);
  switch (l.params.choice(1, "function", 8)) {
    case 0:
      return call(b, Function::sqrt, {x});
    case 1:
      return call(b, Function::rsqrt, {ops::add(b, x, epsilon)});
    case 2:
      return ops::div(b, 1.0, ops::add(b, x, epsilon));
    case 3:
      return alpha == 2 ? ops::mul(b, x, x) : call(b, Function::pow, {x, alpha});
    case 4:
      return call(b, Function::exp, {x});
    case 5:
      return call(b, Function::log, {l.real(3) == 0 ? x : ops::add(b, x, epsilon)});
    case 6:
      return call(b, Function::abs, {x});
    default:
      return call(b, Function::max, {x, alpha});
  }
}

template <Function function>
Outputs one(const Layer& l) {
  return call(l.b, function, {l.input()});
}

/// Combines all inputs, from the first on.
template <Function function>
Outputs fold(const Layer& l) {
  const bool exact_in_integers = function != Function::div && function != Function::pow;
  const auto inputs = l.alike();
  ValueId result = exact_in_integers ? inputs.front() : l.input();
  for (size_t i = 1; i < inputs.size(); ++i) result = call(l.b, function, {result, inputs[i]});
  return result;
}

template <Function function>
Outputs fold_or_alpha(const Layer& l) {
  return l.has(1) ? fold<function>(l) : call(l.b, function, {l.input(), l.real(1)});
}

Outputs average(const Layer& l) {
  const ValueId sum = ops::cast(l.b, fold<Function::add>(l).values.front(), DType::float32);
  return ops::div(l.b, sum, static_cast<double>(l.inputs.size()));
}

template <Function function, uint32_t alpha, bool swapped = false>
Outputs compare(const Layer& l) {
  Operand x = l.raw();
  Operand y = l.has(1) ? Operand(l.raw(1)) : Operand(l.real(alpha));
  if (swapped) std::swap(x, y);
  return call(l.b, function, {x, y}, DType::float32);
}

ValueId truth(const Layer& l, size_t index) {
  return call(l.b, Function::not_equal, {l.input(index), 0.0}, DType::float32);
}

template <Function function>
Outputs logical(const Layer& l) {
  return call(l.b, function, {truth(l, 0), truth(l, 1)}, DType::float32);
}

Outputs logical_not(const Layer& l) {
  return call(l.b, Function::equal, {l.input(), 0.0}, DType::float32);
}

Outputs where(const Layer& l) {
  return call(l.b, Function::select, {l.input(0), l.input(1), l.input(2)});
}

/// A scale or bias of shape (1), (C), (1, H, W) or (C, H, W).
ValueId factor(const Layer& l, uint32_t shape_field, uint32_t field) {
  Ints shape = l.params.integers(shape_field);
  if (shape.size() == 1 && shape[0] != 1) shape = {shape[0], 1, 1};
  return l.weights(field, shape);
}

Outputs scale(const Layer& l) {
  const ValueId y = ops::mul(l.b, l.input(), factor(l, 1, 2));
  return l.params.flag(3) ? ops::add(l.b, y, factor(l, 4, 5)) : y;
}

Outputs bias(const Layer& l) { return ops::add(l.b, l.input(), factor(l, 1, 2)); }

Outputs clip(const Layer& l) {
  return call(l.b, Function::clip, {l.input(), l.real(1), l.real(2)});
}

Outputs clamped_relu(const Layer& l) {
  const ValueId y = l.real(1) == 0 ? call(l.b, Function::relu, {l.input()})
                                   : call(l.b, Function::leaky_relu, {l.input(), l.real(1)});
  return call(l.b, Function::min, {y, l.real(2)});
}

Outputs exp2(const Layer& l) { return call(l.b, Function::pow, {2.0, l.input()}); }

Outputs gelu(const Layer& l) {
  const int mode = l.params.choice(1, "mode", 3);
  if (mode == 2) return call(l.b, Function::swish, {l.input(), 1.702});
  return call(l.b, mode == 0 ? Function::gelu : Function::gelu_tanh, {l.input()});
}

Outputs copy(const Layer& l) { return l.raw(); }

constexpr auto kBatched = LayerKind::batched;
constexpr LayerKind kKinds[] = {
    {130, "activation", kBatched, activation},
    {220, "unary", kBatched, unary},
    {230, "add", kBatched, fold_or_alpha<Function::add>},
    {231, "multiply", kBatched, fold_or_alpha<Function::mul>},
    {240, "average", kBatched, average},
    {245, "scale", kBatched, scale},
    {250, "bias", kBatched, bias},
    {260, "max", kBatched, fold<Function::max>},
    {261, "min", kBatched, fold<Function::min>},
    {600, "copy", kBatched, copy},
    {660, "clip", kBatched, clip},
    {665, "ceil", kBatched, one<Function::ceil>},
    {670, "floor", kBatched, one<Function::floor>},
    {680, "sign", kBatched, one<Function::sign>},
    {685, "round", kBatched, one<Function::round>},
    {700, "exp2", kBatched, exp2},
    {710, "sin", kBatched, one<Function::sin>},
    {715, "cos", kBatched, one<Function::cos>},
    {720, "tan", kBatched, one<Function::tan>},
    {730, "asin", kBatched, one<Function::asin>},
    {735, "acos", kBatched, one<Function::acos>},
    {740, "atan", kBatched, one<Function::atan>},
    {750, "sinh", kBatched, one<Function::sinh>},
    {755, "cosh", kBatched, one<Function::cosh>},
    {760, "tanh", kBatched, one<Function::tanh>},
    {770, "asinh", kBatched, one<Function::asinh>},
    {775, "acosh", kBatched, one<Function::acosh>},
    {780, "atanh", kBatched, one<Function::atanh>},
    {790, "erf", kBatched, one<Function::erf>},
    {795, "gelu", kBatched, gelu},
    {815, "equal", kBatched, compare<Function::equal, 1>},
    {820, "notEqual", kBatched, compare<Function::not_equal, 1>},
    {825, "lessThan", kBatched, compare<Function::less, 2>},
    {827, "lessEqual", kBatched, compare<Function::less_equal, 2>},
    {830, "greaterThan", kBatched, compare<Function::less, 2, true>},
    {832, "greaterEqual", kBatched, compare<Function::less_equal, 2, true>},
    {840, "logicalOr", kBatched, logical<Function::max>},
    {845, "logicalXor", kBatched, logical<Function::not_equal>},
    {850, "logicalNot", kBatched, logical_not},
    {855, "logicalAnd", kBatched, logical<Function::min>},
    {865, "modBroadcastable", kBatched, fold<Function::mod>},
    {870, "minBroadcastable", kBatched, fold<Function::min>},
    {875, "maxBroadcastable", kBatched, fold<Function::max>},
    {880, "addBroadcastable", kBatched, fold<Function::add>},
    {885, "powBroadcastable", kBatched, fold<Function::pow>},
    {890, "divideBroadcastable", kBatched, fold<Function::div>},
    {895, "floorDivBroadcastable", kBatched, fold<Function::floor_div>},
    {900, "multiplyBroadcastable", kBatched, fold<Function::mul>},
    {905, "subtractBroadcastable", kBatched, fold<Function::sub>},
    {1330, "whereBroadcastable", kBatched, where},
    {1460, "clampedReLU", kBatched, clamped_relu},
};

}  // namespace

ValueId activate(graph::Builder& b, const Message& activation, ValueId x, const Layer* own) {
  const auto kind = activation.one_of(1, 99);
  require(kind.has_value(), "it names no activation");
  const Message params = kind->message();
  const bool unset = own == nullptr && params.bytes().empty();
  const auto by_channel = [&](uint32_t field) {
    require(own != nullptr, "a recurrent layer's activation can't have weights");
    return per_channel(*own, params.message(field), x);
  };
  const auto alpha = [&](double usual = 0) { return unset ? usual : params.float32(1); };
  const auto beta = [&](double usual = 0) { return unset ? usual : params.float32(2); };
  switch (kind->number()) {
    case 5:
      return affine(b, x, alpha(1), beta());
    case 10:
      return call(b, Function::relu, {x});
    case 15:
      return call(b, Function::leaky_relu, {x, alpha()});
    case 20:
      return call(b, Function::select, {call(b, Function::less, {x, alpha()}), 0.0, x});
    case 25:
      return call(b, Function::leaky_relu, {x, by_channel(1)});
    case 30:
      return call(b, Function::tanh, {x});
    case 31:
      return affine(b, call(b, Function::tanh, {affine(b, x, beta(1), 0)}), alpha(1), 0);
    case 40:
      return call(b, Function::sigmoid, {x});
    case 41:
      return call(b, Function::clip, {affine(b, x, alpha(0.2), beta(0.5)), 0.0, 1.0});
    case 50:
      return call(b, Function::elu, {x, alpha()});
    case 60:
      return call(b, Function::softsign, {x});
    case 70:
      return call(b, Function::softplus, {x});
    case 71: {
      const ValueId scaled = ops::mul(b, x, by_channel(2));
      return ops::mul(b, call(b, Function::softplus, {scaled}), by_channel(1));
    }
    default:
      fail<UnsupportedError>("activation {} is unknown", kind->number());
  }
}

std::span<const LayerKind> elementwise_layers() { return kKinds; }

}  // namespace pippin::coreml::network
