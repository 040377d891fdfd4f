#pragma once

#include "plan/program.h"

// A graph that runs on more than one device is a row of programs, joined by tensors on the host.
namespace pippin::plan {

/// Neighbouring nodes that run on one device.
struct Segment {
  Device device = Device::cpu;
  size_t begin = 0;
  size_t end = 0;
  graph::Graph graph;
  /// The tensor at each port. The whole graph's inputs are numbered first, then its outputs, then
  /// the tensors between segments.
  std::vector<size_t> inputs;
  std::vector<size_t> outputs;

  std::unique_ptr<Program> program;
  Plan plan;  ///< The program's, with the reasons for its placement.
};

struct Segments {
  std::vector<Segment> segments;
  std::vector<graph::Type> between;

  int64_t between_bytes() const;
};

/// Cuts a graph wherever the device changes. A graph without nodes goes to `fallback`.
Segments cut(const graph::Graph& graph, std::span<const Device> devices, Device fallback);

/// Takes segments whose programs and plans are set.
std::unique_ptr<Program> join(Segments segments);

}  // namespace pippin::plan
