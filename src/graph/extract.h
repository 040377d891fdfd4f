#pragma once

#include <set>

#include "graph/graph.h"

namespace pippin::graph {

/// Some nodes of a graph as a graph of their own, with the original value behind each input port.
struct Part {
  Graph graph;
  std::vector<ValueId> inputs;
};

/// Just what it takes to make `outputs`, which get one port each, from the graph's inputs and the
/// values in `given`. A port for an input of the graph is a copy of that input's.
Part extract(const Graph& graph, std::span<const ValueId> outputs,
             const std::set<ValueId>& given = {});

}  // namespace pippin::graph
