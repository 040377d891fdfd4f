// Matrix products.

#include "coreml/network/layer.h"

namespace pippin::coreml::network {
namespace {

/// Rounds x to 255 even steps around zero, as layers with `int8DynamicQuantize` do.
ValueId round_to_int8(graph::Builder& b, ValueId x) {
  const ValueId magnitudes = ops::reshape(b, ops::call(b, Function::abs, {x}), {-1});
  const ValueId largest = ops::reduce(b, ops::Reduce::Kind::max, magnitudes, {0}, true);
  const ValueId step = ops::call(b, Function::max, {ops::div(b, largest, 127.0), 1e-30});
  return ops::mul(b, ops::call(b, Function::round, {ops::div(b, x, step)}), step);
}

Outputs inner_product(const Layer& l) {
  const int64_t inputs = l.size(1, "inputChannels", 1);
  const int64_t outputs = l.size(2, "outputChannels", 1);
  const bool planes = l.rank() >= 4;
  const int flattened = planes ? 3 : 1;
  const int64_t rows = with_trailing(l.shape(), flattened, {}).elements();
  require(rows * inputs == l.shape().elements(), "it takes {} values, but its input has shape {}",
          inputs, l.shape());
  ValueId x = ops::reshape(l.b, l.input(), {rows, inputs});
  if (l.params.flag(22)) x = round_to_int8(l.b, x);
  const ValueId y = ops::linear(l.b, x, l.weights(20, {outputs, inputs}), l.bias(10, 21, outputs));
  return ops::reshape(
      l.b, y, with_trailing(l.shape(), flattened, planes ? Ints{outputs, 1, 1} : Ints{outputs}));
}

Outputs batched_matmul(const Layer& l) {
  if (!l.has(1)) {
    const int64_t inputs = l.size(5, "weightMatrixFirstDimension", 1);
    const int64_t outputs = l.size(6, "weightMatrixSecondDimension", 1);
    const ValueId x = l.params.flag(10) ? round_to_int8(l.b, l.input()) : l.input();
    return ops::linear(l.b, x, l.weights(8, {outputs, inputs}), l.bias(7, 9, outputs));
  }
  // Unlike in NumPy, a vector's added axis stays in the result.
  const auto matrix = [&](size_t index, int64_t added_axis) {
    const ValueId x = l.input(index);
    return l.shape(index).rank() == 1 ? ops::expand_dims(l.b, x, {added_axis}) : x;
  };
  const ValueId left = matrix(0, 0);
  return ops::matmul(l.b, left, matrix(1, 1), l.params.flag(1), l.params.flag(2));
}

Outputs dot(const Layer& l) {
  const auto product = [&](size_t first, size_t second) {
    return ops::reduce(l.b, ops::Reduce::Kind::sum, ops::mul(l.b, l.input(first), l.input(second)),
                       {-3}, true);
  };
  const ValueId y = product(0, 1);
  if (!l.params.flag(1)) return y;
  const ValueId first = ops::call(l.b, Function::sqrt, {product(0, 0)});
  const ValueId second = ops::call(l.b, Function::sqrt, {product(1, 1)});
  return ops::div(l.b, y, ops::mul(l.b, first, second));
}

constexpr LayerKind kKinds[] = {
    {140, "innerProduct", LayerKind::batched, inner_product},
    {270, "dot", LayerKind::batched, dot},
    {1045, "batchedMatmul", LayerKind::exact, batched_matmul},
};

}  // namespace

std::span<const LayerKind> dense_layers() { return kKinds; }

}  // namespace pippin::coreml::network
