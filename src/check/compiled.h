#pragma once

#include <cmath>

#include "plan/program.h"

namespace pippin::checking {

/// A device to try, and how to plan for it.
struct Target {
  std::string name;  ///< What findings call it.
  Options options;
  std::function<decltype(plan::compile)> compile = plan::compile;
};

/// A graph that is planned as for a prediction, and run on tensors.
class Compiled {
 public:
  Compiled(const graph::Graph& graph, const Target& target)
      : program_(target.compile(graph, target.options, weights_)),
        executor_(program_->make_executor()) {
    for (const graph::Port& port : graph.outputs) results_.push_back(graph.type(port.value));
  }

  /// What the plan leaves unwritten is NaN.
  std::vector<graph::Tensor> run(std::span<const graph::Tensor> inputs) const {
    std::vector<graph::Tensor> outputs(results_.begin(), results_.end());
    for (const graph::Tensor& output : outputs) std::ranges::fill(output.floats(), NAN);
    executor_->run(views_of(inputs), views_of(outputs), {});
    return outputs;
  }

 private:
  static std::vector<ArrayView> views_of(std::span<const graph::Tensor> tensors) {
    std::vector<ArrayView> views;
    for (const graph::Tensor& tensor : tensors) views.push_back(tensor.view());
    return views;
  }

  graph::WeightStore weights_;
  std::unique_ptr<plan::Program> program_;
  std::unique_ptr<plan::Executor> executor_;
  std::vector<graph::Type> results_;
};

}  // namespace pippin::checking
