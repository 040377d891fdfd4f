#pragma once

#include "graph/definition.h"

namespace pippin::graph {

/// Of a segment that ends at a `Turn`.
struct TurnEnd {
  size_t head = 0;
  size_t variables = 0;  ///< They have the last output ports.
};

/// A graph with decisions runs in segments: each ends at the first decision whose outcome is not
/// known yet, and hands on the values that later ones read.
struct Segment {
  /// It has all the input ports of the whole graph, then `carried` ones. The last segment has the
  /// whole graph's output ports; any other gives its decision, then `carried` ones.
  Graph graph;
  std::vector<ValueId> reads;  ///< The whole graph's values behind the `carried` ports.
  std::vector<ValueId> writes;
  bool last = false;
  std::optional<TurnEnd> turn;
};

/// The segment that follows the outcomes that `graph` was lowered with.
Segment next_segment(const Graph& graph, const Specialization& specialization);

}  // namespace pippin::graph
