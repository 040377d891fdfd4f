#pragma once

#include <functional>

#include "ops/build.h"

// Recurrent layers. The inputs of all steps are multiplied at once.
namespace pippin::ops {

/// It gets a builder of its own, and may only call pointwise functions.
using Nonlinearity = std::function<ValueId(Builder&, ValueId)>;

/// One direction of a layer with G gates, each of H units.
struct Recurrence {
  ValueId x = 0;                       ///< (steps, batch, inputs)
  ValueId hidden = 0;                  ///< (batch, H)
  ValueId input_weights = 0;           ///< (G * H, inputs)
  ValueId hidden_weights = 0;          ///< (G * H, H)
  std::optional<ValueId> bias;         ///< (G * H)
  std::optional<ValueId> hidden_bias;  ///< (G * H), added to the hidden state's product.
  bool backward = false;
  Nonlinearity activation;  ///< Of an RNN's output, a GRU's candidate, an LSTM's cell input.
  Nonlinearity gate_activation;
};

struct Recurred {
  ValueId sequence = 0;  ///< (steps, batch, H), in the order of `x` also when backward.
  ValueId hidden = 0;    ///< (batch, H), after the last step taken.
  ValueId cell = 0;      ///< Of an LSTM.
};

Recurred rnn(Builder& b, const Recurrence& layer);

/// Gates: reset, candidate, update. The reset gate scales the hidden state's product, or with
/// `reset_first` the hidden state itself; `bias` is outside it. h = (1 - update) * candidate +
/// update * h.
Recurred gru(Builder& b, const Recurrence& layer, bool reset_first = false);

struct LstmCell {
  ValueId cell = 0;                 ///< (batch, H)
  std::optional<ValueId> peephole;  ///< (3 * H): input, forget, output.
  Nonlinearity output_activation;   ///< Of the cell, on its way to the hidden state.
  std::optional<double> clip;       ///< Bounds the cell.
  bool coupled = false;             ///< The forget gate is one minus the input gate.
};

/// Gates: input, forget, output, cell input.
Recurred lstm(Builder& b, const Recurrence& layer, const LstmCell& lstm_cell);

}  // namespace pippin::ops
