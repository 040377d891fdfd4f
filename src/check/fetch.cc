#include "base/fail.h"
#include "check/compiled.h"
#include "check/intercept.h"
#include "runtime/loaded_model.h"

namespace pippin {
namespace {

/// The last tensor of that name, or else the result of the layer of that name.
std::optional<graph::ValueId> find_value(const graph::Graph& graph, const std::string& name) {
  for (auto value = static_cast<graph::ValueId>(graph.values.size()); value-- > 0;) {
    if (graph.values[value].name == name) return value;
  }
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (std::ranges::count(node->layers, name) > 0) return node->outputs.front();
  }
  return std::nullopt;
}

Array array_of(const graph::Tensor& tensor) {
  return {tensor.view(), std::make_shared<graph::Tensor>(tensor)};
}

}  // namespace

Features Model::fetch(const Features& inputs, const std::vector<std::string>& names) const {
  const runtime::Origin& origin = model_->origin;
  Features found;
  const auto run_with_taps = [&](graph::Graph graph, std::span<const graph::Tensor> read,
                                 Options options) {
    const size_t own = graph.outputs.size();
    for (const std::string& name : names) {
      if (const auto value = find_value(graph, name)) graph.outputs.push_back({name, *value});
    }
    for (graph::Port& port : graph.outputs) port.picture = false;
    options.memory_budget = origin.options.memory_budget;
    std::vector<graph::Tensor> made = checking::Compiled(graph, {.options = options}).run(read);
    for (size_t i = own; i < made.size(); ++i) found[graph.outputs[i].name] = array_of(made[i]);
    return made;
  };
  const Features outputs =
      checking::predict_through(origin.read(), origin.options, inputs, run_with_taps);
  for (const std::string& name : names) {
    if (const auto output = outputs.find(name); output != outputs.end()) found.insert(*output);
    require<FeatureNameError>(
        found.contains(name),
        "the model computes no tensor or layer '{}'; `pippin inspect --layers` lists them", name);
  }
  return found;
}

}  // namespace pippin
