#pragma once

#include "graph/graph.h"

namespace pippin::graph {

/// Runs a graph with the reference loops. Inputs and outputs are in the order of its ports.
std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs);

}  // namespace pippin::graph
