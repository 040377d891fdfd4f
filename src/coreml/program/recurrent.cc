#include <utility>

#include "coreml/program/call.h"
#include "ops/build_recurrent.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;
using F = ops::Function;

Nonlinearity activation_of(Call& c, std::string_view name, bool gate) {
  enum Kind : uint8_t { kTanh, kSigmoid, kRelu, kLinear, kScaledTanh };
  const int kind = c.choice(
      name, {"tanh", "sigmoid", "relu", "linear", "scaled_tanh", "hard_sigmoid", "sigmoid_hard"},
      gate ? kSigmoid : kTanh);
  return [kind](Builder& b, ValueId x) {
    // These have no parameters here, so they take the defaults of the operations of their names.
    if (kind == kTanh || kind == kScaledTanh) return call(b, F::tanh, {x});
    if (kind == kSigmoid) return call(b, F::sigmoid, {x});
    if (kind == kRelu) return call(b, F::relu, {x});
    return kind == kLinear ? x : call(b, F::clip, {call(b, F::mul_add, {x, 0.2, 0.5}), 0.0, 1.0});
  };
}

enum Direction : uint8_t { kForward, kReverse, kBoth };

Recurrence recurrence_of(Call& c, std::string_view activation, const std::string& suffix = "") {
  Recurrence layer;
  layer.x = c.tensor();
  layer.hidden = c.tensor("initial_h");
  layer.input_weights = c.tensor("weight_ih" + suffix);
  layer.hidden_weights = c.tensor("weight_hh" + suffix);
  layer.bias = c.optional_tensor("bias" + suffix);
  layer.backward = !suffix.empty() || c.text("direction", "forward") == "reverse";
  layer.activation = activation_of(c, activation, false);
  layer.gate_activation = activation_of(c, "recurrent_activation", true);
  return layer;
}

// A one-way layer gives its steps in the order that it took them.
Values outputs_of(Call& c, const Recurred& result) {
  ValueId steps =
      c.flag("output_sequence") ? result.sequence : expand_dims(c.b, result.hidden, {0});
  if (c.text("direction", "forward") == "reverse") steps = reverse(c.b, steps, {0});
  return {steps, result.hidden, result.cell};
}

Values gated(Call& c) {
  Recurrence layer = recurrence_of(c, "activation");
  if (c.flag("reset_after"))
    layer.hidden_bias = std::exchange(layer.bias, c.optional_tensor("input_bias"));
  return outputs_of(c, gru(c.b, layer, !c.flag("reset_after")));
}

Values long_short_term(Call& c) {
  const int directions =
      c.choice("direction", {"forward", "reverse", "bidirectional"}) == kBoth ? 2 : 1;
  const Ints halves(directions, c.shape("initial_h")[axis_of(1, c.rank("initial_h"))] / directions);
  std::array<std::vector<ValueId>, 3> parts;
  for (int i = 0; i < directions; ++i) {
    const std::string suffix = i == 0 ? "" : "_back";
    Recurrence layer = recurrence_of(c, "cell_activation", suffix);
    layer.hidden = split(c.b, layer.hidden, 1, halves)[i];
    LstmCell cell{split(c.b, c.tensor("initial_c"), 1, halves)[i],
                  c.optional_tensor("peephole" + suffix), activation_of(c, "activation", false)};
    if (c.has("clip")) cell.clip = c.number("clip");
    const Recurred result = lstm(c.b, layer, cell);
    parts[0].push_back(result.sequence);
    parts[1].push_back(result.hidden);
    parts[2].push_back(result.cell);
  }
  return outputs_of(
      c, {concat(c.b, parts[0], -1), concat(c.b, parts[1], -1), concat(c.b, parts[2], -1)});
}

}  // namespace

std::vector<Rule> recurrent_rules() {
  return {
      {"gru", gated},
      {"lstm", long_short_term},
      {"rnn", [](Call& c) { return outputs_of(c, rnn(c.b, recurrence_of(c, "activation"))); }},
  };
}

}  // namespace pippin::coreml::program
