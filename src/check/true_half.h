#pragma once

#include "check/layer_run.h"

namespace pippin::checking {

/// Runs a float16 model a second time with every layer's result really rounded to float16, as
/// hardware that computes in it would, and finds where the two runs part.
class TrueHalfRun {
 public:
  TrueHalfRun(const Outline& outline, std::span<const Tensor> inputs);

  void observe(const LayerRun& layer);
  void finish(Report& report);

 private:
  void judge(const LayerRun& layer, ValueId value, const Tensor& narrow, const Tensor& exact);

  const Outline& outline_;
  std::map<ValueId, Tensor> values_;
  Trail trail_;
};

}  // namespace pippin::checking
