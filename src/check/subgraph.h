#pragma once

#include "graph/graph.h"

namespace pippin::checking {

using graph::Graph;
using graph::Tensor;
using graph::ValueId;

/// The nodes [begin, end) of a graph.
struct Stretch {
  size_t begin = 0;
  size_t end = 0;
};

/// A stretch as a graph of its own. Its outputs are the values that are read after it.
struct Subgraph {
  Graph graph;
  std::vector<ValueId> inputs;  ///< Per port, the value in the whole graph.
  std::vector<ValueId> outputs;
};

/// What the checks ask about the structure of a lowered graph.
class Outline {
 public:
  explicit Outline(const Graph& graph);

  const Graph& graph() const { return graph_; }
  /// One stretch for each layer of the model.
  const std::vector<Stretch>& layers() const { return layers_; }
  std::string name_of(Stretch layer) const;

  /// Whether a node after `layer`, or the caller, reads the value.
  bool outlives(ValueId value, Stretch layer) const { return last_reader_[value] >= layer.end; }

  /// Whether the tiniest change of an input may change the result by much, as with an argmax.
  bool is_discontinuous(Stretch stretch) const;
  /// Whether it declares float16 anywhere.
  bool has_float16(Stretch stretch) const;

  Subgraph extract(Stretch stretch) const;

 private:
  const Graph& graph_;
  std::vector<Stretch> layers_;
  std::vector<size_t> last_reader_;  ///< Past the last node for an output.
};

}  // namespace pippin::checking
