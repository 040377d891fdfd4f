#pragma once

#include "plan/dataflow.h"

namespace pippin::plan {

/// The layout that callers' memory usually has.
Order port_order(const graph::Graph& graph, const graph::Port& port);

/// For each value, the layout that would suit its readers, if any would. `kernels` has an entry
/// for each node.
std::vector<std::optional<Order>> layout_wishes(const graph::Graph& graph,
                                                std::span<const SharedKernel> kernels);

}  // namespace pippin::plan
