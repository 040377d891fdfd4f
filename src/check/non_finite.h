#pragma once

#include "check/layer_run.h"

namespace pippin::checking {

/// Finds the layers where NaN and infinities are born. An infinity that a constant or an input
/// brings, such as an attention mask, is meant, and no finding until it makes a NaN.
class NonFiniteWatch {
 public:
  NonFiniteWatch(const Graph& graph, std::span<const Tensor> inputs);

  void observe(const LayerRun& layer);
  void finish(Report& report);

 private:
  std::optional<size_t> birth(const LayerRun& layer, const Tensor& output);

  const Graph& graph_;
  Trail trail_;
};

}  // namespace pippin::checking
