#pragma once

#include "ops/pointwise.h"

namespace pippin::ops {

/// Carries S states of H units through a sequence. Its inputs are what each step adds to the G
/// gates (steps, batch, G * H), the first states (S, batch, H), and weights (G * H, H). The output
/// (steps + S, batch, H) is state 0 after each step, and then all the last states.
struct Recurrent final : graph::Op {
  PIPPIN_PRIMITIVE("recurrent");

  static constexpr int kMaxStates = 32;

  enum Input : uint8_t { kSequence, kStates, kWeights };

  /// A (batch, H) value within a step.
  struct Source {
    enum class Kind : uint8_t { sequence, product, state };

    Kind kind{};
    int index = 0;  ///< Of the gate, or the state.
  };

  /// Gives a state its new value, which later updates see. A stage does so once at most.
  struct Update {
    int state = 0;
    Pointwise expression;
    std::vector<Source> inputs;  ///< Products are those of its own stage.
  };

  /// Multiplies a state by the weights of the next `gates` gates, and then makes its updates.
  struct Stage {
    int state = 0;
    int gates = 1;
    std::vector<Update> updates;
  };

  std::vector<Stage> stages;  ///< Of one step.
  bool backward = false;      ///< The last step is taken first; the output keeps its order.
};

}  // namespace pippin::ops
