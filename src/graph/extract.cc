#include "graph/extract.h"

#include <map>

namespace pippin::graph {

Part extract(const Graph& graph, std::span<const ValueId> outputs, const std::set<ValueId>& given) {
  std::vector<bool> wanted(graph.values.size());
  const auto want = [&](ValueId value) { wanted[value] = !given.contains(value); };
  std::ranges::for_each(outputs, want);
  std::vector<const Node*> nodes;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId value) { return wanted[value]; })) continue;
    nodes.push_back(&*node);
    std::ranges::for_each(node->inputs, want);
  }

  Part part;
  std::map<ValueId, ValueId> renamed;
  const auto read = [&](ValueId value) {
    const auto [found, first] = renamed.try_emplace(value);
    if (!first) return found->second;
    found->second = part.graph.add(graph.values[value]);
    if (!graph.values[value].constant) {
      const auto port = std::ranges::find(graph.inputs, value, &Port::value);
      part.graph.inputs.push_back(port != graph.inputs.end() ? *port
                                                             : Port{graph.values[value].name});
      part.graph.inputs.back().value = found->second;
      part.inputs.push_back(value);
    }
    return found->second;
  };
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
    Node copy = **node;
    for (ValueId& input : copy.inputs) input = read(input);
    for (ValueId& output : copy.outputs) {
      const ValueId made = part.graph.add(graph.values[output]);
      renamed[output] = made;
      output = made;
    }
    part.graph.nodes.push_back(std::move(copy));
  }
  for (const ValueId value : outputs)
    part.graph.outputs.push_back({graph.values[value].name, read(value)});
  return part;
}

}  // namespace pippin::graph
