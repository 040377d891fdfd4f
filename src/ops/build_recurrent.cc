#include "ops/build_recurrent.h"

#include "ops/rules.h"

namespace pippin::ops {
namespace {

// Takes the input's product for one step, and gives the next hidden state.
using Step = FunctionRef<ValueId(ValueId from_input, ValueId hidden)>;

int64_t units_of(const Builder& b, const Recurrence& layer, int64_t gates) {
  expect_rank(b.type(layer.x), 3);
  expect_rank(b.type(layer.hidden), 2);
  const int64_t units = b.shape(layer.hidden)[1];
  require(b.shape(layer.hidden_weights) == Shape{gates * units, units},
          "expected hidden weights of shape {}, got {}", Shape{gates * units, units},
          b.shape(layer.hidden_weights));
  return units;
}

Recurred unroll(Builder& b, const Recurrence& layer, Step step) {
  const Shape shape = b.shape(layer.x);
  const ValueId products = linear(b, reshape(b, layer.x, {shape[0] * shape[1], shape[2]}),
                                  layer.input_weights, layer.bias);
  require(shape[0] > 0 && shape[0] <= 1 << 17, "can't unroll {} steps", shape[0]);
  std::vector<ValueId> sequence(shape[0]);
  ValueId hidden = layer.hidden;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t t = layer.backward ? shape[0] - 1 - i : i;
    sequence[t] = hidden = step(slice(b, products, 0, t * shape[1], (t + 1) * shape[1]), hidden);
  }
  return {reshape(b, concat(b, sequence, 0), {shape[0], shape[1], b.shape(hidden)[1]}), hidden};
}

ValueId from_hidden(Builder& b, const Recurrence& layer, ValueId hidden) {
  return linear(b, hidden, layer.hidden_weights, layer.hidden_bias);
}

}  // namespace

Recurred rnn(Builder& b, const Recurrence& layer) {
  units_of(b, layer, 1);
  return unroll(b, layer, [&](ValueId from_input, ValueId hidden) {
    return layer.activation(b, add(b, from_hidden(b, layer, hidden), from_input));
  });
}

Recurred gru(Builder& b, const Recurrence& layer, bool reset_first) {
  const int64_t units = units_of(b, layer, 3);
  const Ints gates(3, units);
  const ValueId candidate_weights = slice(b, layer.hidden_weights, 0, units, 2 * units);
  return unroll(b, layer, [&](ValueId from_input, ValueId hidden) {
    const std::vector<ValueId> x = split(b, from_input, 1, gates);
    const std::vector<ValueId> h = split(b, from_hidden(b, layer, hidden), 1, gates);
    const ValueId reset = layer.gate_activation(b, add(b, x[0], h[0]));
    const ValueId update = layer.gate_activation(b, add(b, x[2], h[2]));
    const ValueId recalled =
        reset_first ? linear(b, mul(b, reset, hidden), candidate_weights, {}) : mul(b, reset, h[1]);
    const ValueId candidate = layer.activation(b, add(b, x[1], recalled));
    return call(b, Function::mul_add, {update, sub(b, hidden, candidate), candidate});
  });
}

Recurred lstm(Builder& b, const Recurrence& layer, const LstmCell& cell) {
  const int64_t units = units_of(b, layer, 4);
  const std::vector<ValueId> peepholes =
      cell.peephole ? split(b, *cell.peephole, 0, Ints(3, units)) : std::vector<ValueId>();
  ValueId memory = cell.cell;
  Recurred result = unroll(b, layer, [&](ValueId from_input, ValueId hidden) {
    const std::vector<ValueId> sums =
        split(b, add(b, from_hidden(b, layer, hidden), from_input), 1, Ints(4, units));
    const auto gate = [&](int i) {
      return layer.gate_activation(
          b, cell.peephole ? call(b, Function::mul_add, {memory, peepholes[i], sums[i]}) : sums[i]);
    };
    const ValueId input = gate(0);
    const ValueId forget = cell.coupled ? sub(b, 1.0, input) : gate(1);
    memory =
        call(b, Function::mul_add, {forget, memory, mul(b, input, layer.activation(b, sums[3]))});
    if (cell.clip) memory = call(b, Function::clip, {memory, -*cell.clip, *cell.clip});
    return mul(b, gate(2), cell.output_activation(b, memory));
  });
  result.cell = memory;
  return result;
}

}  // namespace pippin::ops
