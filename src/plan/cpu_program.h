#pragma once

#include "plan/program.h"

namespace pippin::plan {

/// Plans an optimized graph for the CPU: the fastest plan found within `options.memory_budget`.
/// Throws `MemoryError` naming the smallest budget if there is none.
std::unique_ptr<Program> compile_cpu(const graph::Graph& graph, const Options& options,
                                     graph::WeightStore& weights);

/// The estimated seconds of each node on the CPU, infinite for one that can't run there. It reads
/// no weights.
std::vector<double> estimate_cpu(const graph::Graph& graph, const Options& options);

}  // namespace pippin::plan
