#pragma once

#include <optional>

#include "graph/graph.h"

namespace pippin::passes {

using graph::Node;
using graph::ValueId;

class Editor;

/// Looks at a node and the nodes before it. It either changes nothing, or emits what it needs and
/// returns the value that takes the place of the node's one output.
using Rule = std::optional<ValueId> (*)(Editor&, const Node&);

/// Rewrites a graph in one walk from its inputs to its outputs, and drops what nothing reads.
class Editor {
 public:
  explicit Editor(graph::Graph& graph) : graph_(graph) {}

  /// Gives each node to the first rule that takes it. Returns whether any did.
  bool apply(std::span<const Rule> rules);

  // By value, since emitting moves the graph's values and nodes.
  graph::Type type(ValueId value) const { return graph_.type(value); }
  Shape shape(ValueId value) const { return graph_.shape(value); }
  std::optional<graph::Constant> constant(ValueId value) const {
    return graph_.values[value].constant;
  }

  /// The node that makes a value. It stays valid until the rule returns.
  const Node* producer(ValueId value) const;
  /// How many inputs of nodes and output ports are this value.
  int uses(ValueId value) const { return uses_[value]; }
  /// The producer, if taking it over would save its work because there is no other reader.
  const Node* sole_producer(ValueId value) const;

  ValueId add_constant(const graph::Constant& constant);
  ValueId emit_node(std::shared_ptr<const graph::Op> op, std::vector<ValueId> inputs);
  template <class T>
  ValueId emit(T op, std::vector<ValueId> inputs) {
    return emit_node(std::make_shared<const T>(std::move(op)), std::move(inputs));
  }

  /// Emits nothing if the shape is right already.
  ValueId emit_reshape(ValueId x, const Shape& target);

 private:
  void start();
  ValueId add_value(graph::Value value);
  void append(Node node);
  std::vector<std::string> release(const Node& node);
  void replace(const Node& node, ValueId result, size_t first_emitted);
  void finish();

  graph::Graph& graph_;
  std::vector<std::unique_ptr<Node>> nodes_;  // Null once dropped.
  std::vector<int> producer_;
  std::vector<int> uses_;
  std::vector<ValueId> replacement_;
};

}  // namespace pippin::passes
