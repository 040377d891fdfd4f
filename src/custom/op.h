#pragma once

#include "ops/primitive.h"
#include "pippin/custom.h"

namespace pippin::custom {

using graph::Box;
using graph::Tensor;
using graph::Type;

/// A layer that runs the user's code. Inputs: the layer's own, then its constant weights. If it is
/// pointwise or has a halo, its own inputs and its outputs all have one shape.
struct Custom final : graph::Op {
  PIPPIN_PRIMITIVE("custom");

  // Folding would run the user's code unchecked, and only once.
  bool folds() const override { return false; }

  CustomLayer code;
  LayerInfo layer;
  int data_inputs = 0;  ///< How many inputs are not weights.
  std::vector<Type> results;

  /// The part of the layer's own inputs that `code.cpu` is shown to compute `output`.
  Box window(const Box& output) const;
};

}  // namespace pippin::custom
