#pragma once

#include "graph/graph.h"

namespace pippin::graph {

/// Makes a sound graph: it runs each op's shape rule, and folds ops whose inputs are all constants.
class Builder {
 public:
  ValueId input(std::string name, const Type& type, bool picture = false);
  void output(std::string name, ValueId value, bool picture = false);

  ValueId constant(const Constant& constant);
  /// A small constant; a single value fills the whole shape.
  ValueId constant(const Type& type, std::span<const double> values);
  ValueId scalar(double value, DType dtype = DType::float32);

  std::vector<ValueId> add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs);

  /// Adds an op that has one output.
  template <class T>
  ValueId add(T op, std::vector<ValueId> inputs) {
    return add_node(std::make_shared<const T>(std::move(op)), std::move(inputs)).front();
  }

  /// Nodes added from now on belong to this layer of the model.
  void begin_layer(std::string name) { layer_ = std::move(name); }
  void set_name(ValueId value, std::string name) { graph_.values[value].name = std::move(name); }

  // By value, since adding to the graph moves its values.
  Type type(ValueId value) const { return graph_.type(value); }
  Shape shape(ValueId value) const { return graph_.shape(value); }

  const Graph& graph() const { return graph_; }
  Graph finish() && { return std::move(graph_); }

 private:
  Graph graph_;
  std::string layer_;
};

}  // namespace pippin::graph
