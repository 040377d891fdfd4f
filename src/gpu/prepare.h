#pragma once

#include "graph/graph.h"

namespace pippin::gpu {

/// The same graph in the form that kernels take. Its values keep their ids, and new ones follow.
graph::Graph prepared(graph::Graph graph);

}  // namespace pippin::gpu
