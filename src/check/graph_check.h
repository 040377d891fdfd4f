#pragma once

#include "check/compiled.h"
#include "pippin/check.h"

namespace pippin::checking {

/// Checks a lowered graph, adds to `report`, and gives the reference's outputs.
std::vector<graph::Tensor> check_graph(const graph::Graph& graph,
                                       std::span<const graph::Tensor> inputs,
                                       std::span<const Target> targets, Report& report);

}  // namespace pippin::checking
