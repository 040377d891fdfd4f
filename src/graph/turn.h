#pragma once

#include <algorithm>

#include "graph/op.h"

namespace pippin::graph {

/// Marks a decision as the start of a turn of a loop. It passes on its first input, which is what
/// is decided; the others are the loop's variables. No plan holds it: the `Segment` that ends here
/// writes the variables to the values that follow the decision `head`, in order, and the prediction
/// goes on as if that decision had just been made.
struct Turn final : Op {
  explicit Turn(size_t head) : head(head) {}

  std::string_view name() const override { return "turn"; }
  std::string attributes() const override { return std::to_string(head); }
  std::vector<Type> infer(std::span<const Type> inputs) const override { return {inputs[0]}; }
  bool folds() const override { return false; }
  void reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const override {
    std::ranges::copy(inputs[0].integers(), outputs[0].integers().begin());
  }

  size_t head;  ///< The number of the decision at which the loop was entered.
};

}  // namespace pippin::graph
