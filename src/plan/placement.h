#pragma once

#include "gpu/target.h"
#include "graph/graph.h"
#include "pippin/options.h"

namespace pippin::plan {

/// What decides a node's device, whatever the estimates say.
struct Constraint {
  std::optional<Device> device;
  std::string reason;
};

/// One for each node, from the options' orders and pins and from what has GPU code. Throws
/// `UnsupportedError` listing each layer that is ordered to the GPU and can't run there.
std::vector<Constraint> constraints_of(const graph::Graph& graph, const Options& options);

/// The estimated seconds of each node.
struct Estimates {
  std::vector<double> cpu;
  std::vector<double> gpu;
  std::vector<double> ports;      ///< On the GPU, to copy the inputs and outputs that it touches.
  std::vector<double> crossings;  ///< To change the device just before it; one more for the end.
  double states = 0;  ///< The part of `ports` that falls away if the whole graph is on the GPU.
};

Estimates estimate(const graph::Graph& graph, const gpu::Target& target, const Options& options);

/// The devices with the least estimated time for the whole graph, among those that run its nodes in
/// their order. Ties go to the CPU.
std::vector<Device> place(std::span<const Constraint> constraints, const Estimates& estimates);

/// The numbers behind the device of some `nodes`, which lie in the run [begin, end) on one device.
std::string compare(const Estimates& estimates, std::span<const size_t> nodes, size_t begin,
                    size_t end);

}  // namespace pippin::plan
