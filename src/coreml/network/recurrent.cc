// Recurrent layers. Their inputs are (steps, batch, size, 1, 1), then the states that they start
// from; their outputs are alike.

#include "coreml/network/layer.h"
#include "ops/build_recurrent.h"

namespace pippin::coreml::network {
namespace {

using Fields = std::vector<uint32_t>;

// The format bounds every gate's sum, and by default the cell.
constexpr double kBound = 50;

int64_t units(const Layer& l) { return l.size(2, "outputVectorSize", 1); }

std::vector<Message> activations(const Layer& l, uint32_t field, size_t count) {
  auto messages = l.params.messages(field);
  require(messages.size() == count, "it has {} activations, not {}", messages.size(), count);
  return messages;
}

ops::Nonlinearity nonlinearity(const Message& activation, bool bounded = true) {
  // Sigmoid and tanh are flat long before the bound.
  const bool flat = activation.has(30) || activation.has(40);
  return [activation, clip = bounded && !flat](graph::Builder& b, ValueId x) {
    return activate(b, activation, clip ? ops::call(b, Function::clip, {x, -kBound, kBound}) : x);
  };
}

/// One tensor for each gate, joined.
ValueId gates(const Layer& l, const Message& weights, const Fields& fields, const Ints& shape) {
  std::vector<ValueId> parts;
  for (const uint32_t field : fields) parts.push_back(l.weights(weights.message(field), shape));
  return ops::concat(l.b, parts, 0);
}

ValueId first_state(const Layer& l, size_t index) {
  const Shape shape{l.shape()[1], units(l)};
  if (!l.has(index)) return ops::filled(l.b, {DType::float32, shape}, 0);
  return ops::broadcast_to(l.b, ops::reshape(l.b, l.input(index), {-1, shape[1]}), shape);
}

struct GateFields {
  Fields input;
  Fields hidden;
  Fields bias;
};

ops::Recurrence recurrence(const Layer& l, const Message& weights, const GateFields& fields,
                           bool has_bias, size_t state) {
  const Shape shape = l.shape();
  const int64_t size = l.size(1, "inputVectorSize", 1);
  require(shape.rank() == 5 && shape[2] * shape[3] * shape[4] == size,
          "its input must be (steps, batch, {}, 1, 1), but has shape {}", size, shape);
  ops::Recurrence layer{.x = ops::reshape(l.b, l.input(), {shape[0], shape[1], size}),
                        .hidden = first_state(l, state),
                        .input_weights = gates(l, weights, fields.input, {units(l), size}),
                        .hidden_weights = gates(l, weights, fields.hidden, {units(l), units(l)}),
                        .backward = l.params.flag(100)};
  if (has_bias) layer.bias = gates(l, weights, fields.bias, {units(l)});
  return layer;
}

ValueId as_steps(const Layer& l, ValueId x) {
  const Shape shape = l.b.shape(x);
  return ops::reshape(l.b, x, {-1, shape.end()[-2], shape.end()[-1], 1, 1});
}

/// A one-way layer gives its steps in the order that it took them.
Outputs one_way(const Layer& l, const ops::Recurred& result, bool sequence) {
  ValueId y = sequence ? result.sequence : result.hidden;
  if (sequence && l.params.flag(100)) y = ops::reverse(l.b, y, {0});
  return std::vector{as_steps(l, y), as_steps(l, result.hidden)};
}

Outputs simple(const Layer& l) {
  auto layer = recurrence(l, l.params, {{30}, {31}, {32}}, l.params.flag(20), 1);
  layer.activation = nonlinearity(l.params.message(10));
  return one_way(l, ops::rnn(l.b, layer), l.params.flag(15));
}

Outputs gru(const Layer& l) {
  auto layer =
      recurrence(l, l.params, {{31, 32, 30}, {51, 52, 50}, {71, 72, 70}}, l.params.flag(20), 1);
  const auto functions = activations(l, 10, 2);
  layer.gate_activation = nonlinearity(functions[0]);
  layer.activation = nonlinearity(functions[1]);
  return one_way(l, ops::gru(l.b, layer, true), l.params.flag(15));
}

/// `direction` 1 is the backward half of a two-way layer.
ops::Recurred run_lstm(const Layer& l, const Message& weights, uint32_t direction) {
  const Message params = l.params.message(15);
  const size_t state = 1 + 2 * direction;
  auto layer = recurrence(l, weights, {{1, 2, 4, 3}, {20, 21, 23, 22}, {40, 41, 43, 42}},
                          params.flag(20), state);
  layer.backward = layer.backward || direction == 1;
  if (params.flag(30)) {
    const ValueId ones = ops::filled(l.b, {DType::float32, {units(l)}}, 1);
    const ValueId forget = ops::pad(l.b, ones, {units(l)}, {2 * units(l)});
    layer.bias = layer.bias ? ops::add(l.b, *layer.bias, forget) : forget;
  }
  const auto functions = activations(l, l.params.has(10 + direction) ? 10 + direction : 10, 3);
  layer.gate_activation = nonlinearity(functions[0]);
  layer.activation = nonlinearity(functions[1]);
  ops::LstmCell cell{.cell = first_state(l, state + 1),
                     .output_activation = nonlinearity(functions[2], false),
                     .clip = params.float32(60) == 0 ? kBound : params.float32(60),
                     .coupled = params.flag(50)};
  if (params.flag(40)) cell.peephole = gates(l, weights, {60, 61, 62}, {units(l)});
  return ops::lstm(l.b, layer, cell);
}

Outputs lstm(const Layer& l) {
  const ops::Recurred result = run_lstm(l, l.params.message(20), 0);
  Outputs outputs = one_way(l, result, l.params.message(15).flag(10));
  outputs.values.push_back(as_steps(l, result.cell));
  return outputs;
}

Outputs two_way_lstm(const Layer& l) {
  const auto weights = l.params.messages(20);
  require(weights.size() == 2, "it has weights for {} directions, not 2", weights.size());
  std::vector<ValueId> halves;
  std::vector<ValueId> outputs(1);
  for (const uint32_t direction : {0, 1}) {
    const ops::Recurred result = run_lstm(l, weights[direction], direction);
    halves.push_back(l.params.message(15).flag(10) ? result.sequence : result.hidden);
    outputs.push_back(as_steps(l, result.hidden));
    outputs.push_back(as_steps(l, result.cell));
  }
  outputs[0] = as_steps(l, ops::concat(l.b, halves, -1));
  return outputs;
}

constexpr LayerKind kKinds[] = {
    {400, "simpleRecurrent", LayerKind::exact, simple},
    {410, "gru", LayerKind::exact, gru},
    {420, "uniDirectionalLSTM", LayerKind::exact, lstm},
    {430, "biDirectionalLSTM", LayerKind::exact, two_way_lstm},
};

}  // namespace

std::span<const LayerKind> recurrent_layers() { return kKinds; }

}  // namespace pippin::coreml::network
