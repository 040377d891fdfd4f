#pragma once

#include "graph/graph.h"

namespace pippin::passes {

/// Gives a graph with the same ports and results that is cheaper to run on any device. Each node
/// names the layers whose work it took over; a value that keeps its name keeps its elements.
graph::Graph optimize(graph::Graph graph);

}  // namespace pippin::passes
