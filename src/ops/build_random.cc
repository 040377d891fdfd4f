#include "ops/build_random.h"

#include <numbers>
#include "ops/build_indexing.h"
#include "ops/random.h"

namespace pippin::ops {
namespace {

ValueId seed_value(Builder& b, int64_t seed) {
  if (seed >= 0) return integers(b, {seed & INT32_MAX});
  const std::vector<graph::Port>& ports = b.graph().inputs;
  const auto found = std::ranges::find(ports, graph::Port::Role::seed, &graph::Port::role);
  return found != ports.end()
             ? found->value
             : b.input("random:seed", {DType::int32, {1}}, graph::Port::Role::seed);
}

ValueId draw(Builder& b, const Shape& shape, int64_t seed, uint32_t stream) {
  Random op;
  op.shape = shape;
  // Layers that share the prediction's seed must differ.
  op.stream = seed >= 0 ? stream : static_cast<uint32_t>(b.graph().values.size());
  return b.add(op, {seed_value(b, seed)});
}

}  // namespace

ValueId random_uniform(Builder& b, const Shape& shape, int64_t seed, double low, double high) {
  return call(b, Function::mul_add, {draw(b, shape, seed, 0), high - low, low});
}

ValueId random_normal(Builder& b, const Shape& shape, int64_t seed, double mean, double deviation) {
  // The Box-Muller transform.
  const ValueId radius =
      call(b, Function::sqrt, {mul(b, call(b, Function::log, {draw(b, shape, seed, 0)}), -2.0)});
  const ValueId angle = mul(b, draw(b, shape, seed, 1), 2 * std::numbers::pi);
  return call(b, Function::mul_add,
              {mul(b, radius, call(b, Function::cos, {angle})), deviation, mean});
}

ValueId random_bernoulli(Builder& b, const Shape& shape, int64_t seed, double probability) {
  return call(b, Function::less, {draw(b, shape, seed, 0), probability}, DType::float32);
}

ValueId random_categorical(Builder& b, ValueId weights, int64_t count, int64_t seed) {
  // The class is the number of running sums, the last aside, that a draw reaches.
  const ValueId sums = expand_dims(b, cumsum(b, cast(b, weights, DType::float32), -1), {-2});
  const ValueId total = slice(b, sums, -1, -1, INT32_MAX);
  Shape shape = b.shape(total);
  shape[shape.rank() - 2] = count;
  const ValueId reached =
      call(b, Function::less_equal,
           {slice(b, sums, -1, 0, -1), mul(b, draw(b, shape, seed, 0), total)}, DType::float32);
  return reduce(b, Reduce::Kind::sum, reached, {-1}, false);
}

}  // namespace pippin::ops
