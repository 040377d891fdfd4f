#include "graph/evaluate.h"

#include <utility>

#include "base/fail.h"

namespace pippin::graph {

std::vector<Tensor> evaluate(const Graph& graph, std::span<const Tensor> inputs) {
  require<InputError>(inputs.size() == graph.inputs.size(), "expected {} inputs, got {}",
                      graph.inputs.size(), inputs.size());
  std::vector<Tensor> held(graph.values.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs[i];
    require<InputError>(inputs[i].shape() == graph.shape(port.value),
                        "input '{}' has the shape {}, expected {}", port.name, inputs[i].shape(),
                        graph.shape(port.value));
    held[port.value] = inputs[i];
  }
  std::vector<int> uses(graph.values.size());
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const Port& port : graph.outputs) ++uses[port.value];

  const auto take = [&](ValueId value) {
    if (const auto& constant = graph.values[value].constant) return constant->read();
    return --uses[value] == 0 ? std::exchange(held[value], {}) : held[value];
  };
  for (const Node& node : graph.nodes) {
    std::vector<Tensor> read;
    std::vector<Tensor> made;
    read.reserve(node.inputs.size());
    made.reserve(node.outputs.size());
    for (const ValueId input : node.inputs) read.push_back(take(input));
    for (const ValueId output : node.outputs)
      made.push_back(held[output] = Tensor(graph.type(output)));
    node.op->reference(read, made);
  }
  std::vector<Tensor> outputs;
  outputs.reserve(graph.outputs.size());
  for (const Port& port : graph.outputs) outputs.push_back(take(port.value));
  return outputs;
}

}  // namespace pippin::graph
