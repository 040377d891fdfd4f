#pragma once

#include <map>

#include "graph/graph.h"

namespace pippin::graph {

/// Makes a sound graph: it runs each op's shape rule, and folds ops whose inputs are all constants.
/// Every value without elements is a constant, so no node makes one.
class Builder {
 public:
  Builder() = default;
  explicit Builder(std::vector<Tensor> decided) : decided_(std::move(decided)) {}

  ValueId input(std::string name, const Type& type, bool picture = false);
  void output(std::string name, ValueId value, bool picture = false);
  ValueId input(std::string name, const Type& type, Port::Role role);
  void output(std::string name, ValueId value, Port::Role role);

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

  bool is_constant(ValueId value) const { return graph_.values[value].constant.has_value(); }

  /// The elements of a small value that a shape, a branch or a loop depends on. If it is no
  /// constant, this is a decision: it gives the next outcome that the builder was made with, and
  /// after the last one `guess` (which must let the lowering end). The runtime runs the graph up to
  /// the first guess, and lowers again with what it found. A loop names its variables in `kept`, or
  /// those that only its next turn reads are computed again from the start.
  Tensor decide(ValueId value, std::span<const double> guess, std::vector<ValueId> kept = {});
  /// Whether a guess was made, so that shapes from here on may not be the real ones.
  bool has_guessed() const { return graph_.decisions.size() > decided_.size(); }

  /// Nodes added from now on belong to this layer of the model.
  void begin_layer(std::string name) {
    layer_ = std::move(name);
    ++layers_;
  }
  void set_name(ValueId value, std::string name) { graph_.values[value].name = std::move(name); }

  // By value, since adding to the graph moves its values.
  Type type(ValueId value) const { return graph_.type(value); }
  Shape shape(ValueId value) const { return graph_.shape(value); }

  /// The memory of the constants that were worked out here.
  int64_t computed_bytes() const { return computed_bytes_; }

  const Graph& graph() const { return graph_; }
  Graph finish() && { return std::move(graph_); }

 private:
  void check_room() const;
  ValueId computed(const Tensor& tensor);
  std::vector<ValueId> fold(const std::shared_ptr<const Op>& op, std::span<const ValueId> inputs,
                            const std::vector<Type>& outputs);

  Graph graph_;
  std::vector<Tensor> decided_;
  std::map<ValueId, Tensor> outcomes_;
  std::map<ValueId, int> recipe_steps_;
  std::string layer_;
  size_t layers_ = 0;
  int64_t computed_bytes_ = 0;
};

}  // namespace pippin::graph
