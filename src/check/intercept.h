#pragma once

#include "graph/definition.h"
#include "pippin/model.h"

namespace pippin::checking {

/// With a new state, if the model has any.
Features predict_once(const Model& model, const Features& inputs);

/// Computes a graph's outputs from its inputs, given the options of its stage.
using Interceptor = std::function<std::vector<graph::Tensor>(
    const graph::Graph&, std::span<const graph::Tensor>, const Options&)>;

/// Makes one prediction, in which `interceptor` stands in for each neural network. All else
/// (pictures, labels, state, other stages) happens as in any prediction.
Features predict_through(graph::Definition definition, const Options& options,
                         const Features& inputs, const Interceptor& interceptor);

}  // namespace pippin::checking
