#include "ops/build_recurrent.h"

#include "base/fail.h"
#include "ops/recurrent_steps.h"

namespace pippin::ops {

constexpr int kHidden = Steps::kHidden;

Recurred rnn(Builder& b, const Recurrence& layer) {
  Steps steps(b, layer);
  steps.begin_stage(kHidden, 1);
  steps.update(kHidden, layer.activation(steps.cell, steps.sum(0)));
  return steps.finish();
}

Recurred gru(Builder& b, const Recurrence& layer, bool reset_first) {
  enum Gate : uint8_t { kReset, kCandidate, kUpdate };
  Steps steps(b, layer);
  Builder& cell = steps.cell;
  const ValueId hidden = steps.state(kHidden);
  const ValueId reset = layer.gate_activation(cell, steps.sum(kReset));
  ValueId candidate = 0;
  if (reset_first) {
    const int between = steps.add_state(layer.hidden);
    steps.begin_stage(kHidden, 1);
    steps.update(between, mul(cell, reset, hidden));
    steps.begin_stage(between, 1);
    steps.update(between, layer.activation(cell, steps.sum(kCandidate)));
    candidate = steps.state(between);
  } else {
    const ValueId recalled = steps.from_hidden(kCandidate);
    candidate = layer.activation(
        cell, call(cell, Function::mul_add, {reset, recalled, steps.from_input(kCandidate)}));
  }
  steps.begin_stage(kHidden, reset_first ? 1 : 3);
  const ValueId update = layer.gate_activation(cell, steps.sum(kUpdate));
  steps.update(kHidden,
               call(cell, Function::mul_add, {update, sub(cell, hidden, candidate), candidate}));
  return steps.finish();
}

Recurred lstm(Builder& b, const Recurrence& layer, const LstmCell& lstm_cell) {
  enum Gate : uint8_t { kInput, kForget, kOutput, kCellInput };
  Steps steps(b, layer);
  Builder& cell = steps.cell;
  const int peepholes = lstm_cell.peephole ? steps.add_states(*lstm_cell.peephole) : 0;
  const int memory_state = steps.add_state(lstm_cell.cell);
  require(!lstm_cell.peephole || memory_state == peepholes + 3, "it needs three peepholes");
  const ValueId memory = steps.state(memory_state);
  const auto gate = [&](Gate which) {
    ValueId sum = steps.sum(which);
    if (lstm_cell.peephole)
      sum = call(cell, Function::mul_add, {memory, steps.state(peepholes + which), sum});
    return layer.gate_activation(cell, sum);
  };

  steps.begin_stage(kHidden, 4);
  const ValueId input = gate(kInput);
  const ValueId forget = lstm_cell.coupled ? sub(cell, 1.0, input) : gate(kForget);
  const ValueId added = mul(cell, input, layer.activation(cell, steps.sum(kCellInput)));
  ValueId next = call(cell, Function::mul_add, {forget, memory, added});
  if (lstm_cell.clip) next = call(cell, Function::clip, {next, -*lstm_cell.clip, *lstm_cell.clip});
  steps.update(memory_state, next);
  const ValueId output = gate(kOutput);
  steps.update(kHidden, mul(cell, output, lstm_cell.output_activation(cell, memory)));
  return steps.finish();
}

}  // namespace pippin::ops
