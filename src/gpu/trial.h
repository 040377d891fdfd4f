#pragma once

#include "custom/trial.h"
#include "graph/graph.h"
#include "pippin/options.h"

namespace pippin::gpu {

/// Runs a custom layer's GPU code by itself, between guards. `inputs` include its weights.
custom::TrialRunner trial_runner(const custom::Custom& op, std::span<const graph::Type> inputs,
                                 const Options& options);

/// Tries the GPU code of each custom layer of a graph against its CPU code, and throws
/// `DeviceError` with the first finding.
void try_custom_layers(const graph::Graph& graph, const Options& options);

}  // namespace pippin::gpu
