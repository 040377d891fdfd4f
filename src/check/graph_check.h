#pragma once

#include "graph/graph.h"
#include "pippin/check.h"

namespace pippin::checking {

/// A device to try, and the options that choose it.
struct Target {
  std::string name;
  Options options;
};

/// Checks a lowered graph, adds to `report`, and gives the reference's outputs.
std::vector<graph::Tensor> check_graph(const graph::Graph& graph,
                                       std::span<const graph::Tensor> inputs,
                                       std::span<const Target> targets, Report& report);

}  // namespace pippin::checking
