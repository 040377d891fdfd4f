#include "check/subgraph.h"

#include <map>
#include <utility>

#include "ops/pointwise.h"

namespace pippin::checking {
namespace {

bool jumps(const ops::Term& term) {
  using enum ops::Function;
  if (term.kind == ops::Term::Kind::convert) return term.integer;
  if (term.kind != ops::Term::Kind::call || term.integer) return false;
  const auto jumping = {floor_div, mod,   sign,      floor, ceil,      round_even,
                        round,     equal, not_equal, less,  less_equal};
  return std::ranges::count(jumping, term.function) > 0;
}

}  // namespace

Outline::Outline(const Graph& graph) : graph_(graph), last_reader_(graph.values.size()) {
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if (i == 0 || graph.nodes[i].layers != graph.nodes[i - 1].layers) layers_.push_back({i, i});
    ++layers_.back().end;
    for (const ValueId input : graph.nodes[i].inputs) last_reader_[input] = i;
  }
  for (const graph::Port& port : graph.outputs) last_reader_[port.value] = graph.nodes.size();
}

std::string Outline::name_of(Stretch layer) const {
  const graph::Node& node = graph_.nodes[layer.end - 1];
  return node.layers.empty() ? std::string(node.op->name()) : node.layers.back();
}

bool Outline::is_discontinuous(Stretch stretch) const {
  const auto floats = [&](ValueId value) { return is_float(graph_.type(value).dtype); };
  return std::any_of(&graph_.nodes[stretch.begin], graph_.nodes.data() + stretch.end,
                     [&](const graph::Node& node) {
                       if (std::ranges::none_of(node.inputs, floats)) return false;
                       const auto* pointwise = node.as<ops::Pointwise>();
                       return !std::ranges::all_of(node.outputs, floats) ||
                              (pointwise && std::ranges::any_of(pointwise->terms, jumps));
                     });
}

bool Outline::has_float16(Stretch stretch) const {
  const auto half = [&](ValueId value) { return graph_.type(value).dtype == DType::float16; };
  return std::any_of(graph_.nodes.data() + stretch.begin, graph_.nodes.data() + stretch.end,
                     [&](const graph::Node& node) {
                       return std::ranges::any_of(node.inputs, half) ||
                              std::ranges::any_of(node.outputs, half);
                     });
}

Subgraph Outline::extract(Stretch stretch) const {
  Subgraph result;
  std::map<ValueId, ValueId> renamed;
  const auto adopt = [&](ValueId value) {
    return renamed[value] = result.graph.add(graph_.values[value]);
  };
  for (size_t i = stretch.begin; i < stretch.end; ++i) {
    graph::Node node = graph_.nodes[i];
    for (ValueId& input : node.inputs) {
      if (!renamed.contains(input)) {
        const ValueId own = adopt(input);
        if (!graph_.values[input].constant) {
          result.graph.inputs.push_back({"input " + std::to_string(input), own});
          result.inputs.push_back(input);
        }
      }
      input = renamed[input];
    }
    for (ValueId& output : node.outputs) {
      const ValueId whole = std::exchange(output, adopt(output));
      if (!outlives(whole, stretch)) continue;
      result.graph.outputs.push_back({"output " + std::to_string(whole), output});
      result.outputs.push_back(whole);
    }
    result.graph.nodes.push_back(std::move(node));
  }
  return result;
}

}  // namespace pippin::checking
