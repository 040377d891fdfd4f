#include "passes/editor.h"

#include <numeric>
#include <utility>

#include "ops/reshape.h"

namespace pippin::passes {
namespace {

// A node takes over no more layers than this. Each may nest one more recipe in a constant.
constexpr size_t kMaxFusedLayers = 64;

void join(std::vector<std::string>& layers, std::vector<std::string> more) {
  // A chain of moves hands its list on at each link, so copying that would be quadratic.
  if (layers.empty()) return layers.swap(more);
  for (const std::string& layer : more) {
    const auto recent = layers.end() - std::min<int64_t>(std::ssize(layers), kMaxFusedLayers);
    if (std::find(recent, layers.end(), layer) == layers.end()) layers.push_back(layer);
  }
}

}  // namespace

bool Editor::apply(std::span<const Rule> rules) {
  start();
  bool changed = false;
  for (Node& node : std::exchange(graph_.nodes, {})) {
    if (!node.op) continue;
    for (ValueId& input : node.inputs) input = replacement_[input];
    const size_t first_emitted = nodes_.size();
    std::optional<ValueId> result;
    for (const Rule rule : rules) {
      if (!result && node.outputs.size() == 1) result = rule(*this, node);
    }
    if (result) {
      replace(node, *result, first_emitted);
      changed = true;
    } else {
      append(std::move(node));
    }
  }
  finish();
  return changed;
}

const Node* Editor::producer(ValueId value) const {
  return producer_[value] < 0 ? nullptr : nodes_[producer_[value]].get();
}

const Node* Editor::sole_producer(ValueId value) const {
  const Node* node = producer(value);
  return node != nullptr && uses_[value] == 1 && node->layers.size() < kMaxFusedLayers ? node
                                                                                       : nullptr;
}

ValueId Editor::add_constant(const graph::Constant& constant) {
  return add_value({constant.type(), "", constant});
}

ValueId Editor::emit_node(std::shared_ptr<const graph::Op> op, std::vector<ValueId> inputs) {
  const graph::Type type = op->infer(graph_.types(inputs)).front();
  if (std::ranges::all_of(inputs, [&](ValueId input) { return constant(input).has_value(); })) {
    std::vector<graph::Tensor> operands;
    operands.reserve(inputs.size());
    for (const ValueId input : inputs) operands.push_back(graph_.values[input].constant->read());
    const graph::Tensor result(type);
    op->reference(operands, {&result, 1});
    return add_constant(graph::Constant(result));
  }
  const ValueId output = add_value({type});
  for (const ValueId input : inputs) ++uses_[input];
  append({std::move(op), std::move(inputs), {output}, {}});
  return output;
}

ValueId Editor::emit_reshape(ValueId x, const Shape& target) {
  if (shape(x) == target) return x;
  ops::Reshape reshape;
  reshape.shape = target;
  return emit(reshape, {x});
}

// Counts the uses by nodes that an output depends on, and takes the op from all other nodes.
void Editor::start() {
  const size_t count = graph_.values.size();
  nodes_.clear();
  producer_.assign(count, -1);
  uses_.assign(count, 0);
  replacement_.resize(count);
  std::iota(replacement_.begin(), replacement_.end(), 0);
  for (const graph::Port& port : graph_.outputs) ++uses_[port.value];
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, [&](ValueId output) { return uses_[output] > 0; })) {
      node->op.reset();
      continue;
    }
    for (const ValueId input : node->inputs) ++uses_[input];
  }
}

ValueId Editor::add_value(graph::Value value) {
  const ValueId id = graph_.add(std::move(value));
  producer_.push_back(-1);
  uses_.push_back(0);
  replacement_.push_back(id);
  return id;
}

void Editor::append(Node node) {
  for (const ValueId output : node.outputs) producer_[output] = static_cast<int>(nodes_.size());
  nodes_.push_back(std::make_unique<Node>(std::move(node)));
}

// Drops the nodes that only `node` needed. Returns their layers and its own, in the model's order.
std::vector<std::string> Editor::release(const Node& node) {
  std::vector<std::pair<int, std::unique_ptr<Node>>> dropped;
  for (std::vector<ValueId> pending = node.inputs; !pending.empty();) {
    const ValueId value = pending.back();
    pending.pop_back();
    const Node* source = --uses_[value] == 0 ? producer(value) : nullptr;
    if (source == nullptr ||
        std::ranges::any_of(source->outputs, [&](ValueId output) { return uses_[output] > 0; })) {
      continue;
    }
    pending.insert(pending.end(), source->inputs.begin(), source->inputs.end());
    dropped.emplace_back(producer_[value], std::move(nodes_[producer_[value]]));
  }
  std::ranges::sort(dropped, {}, [](const auto& entry) { return entry.first; });
  std::vector<std::string> layers;
  for (const auto& [position, source] : dropped) join(layers, std::move(source->layers));
  join(layers, node.layers);
  return layers;
}

void Editor::replace(const Node& node, ValueId result, size_t first_emitted) {
  const ValueId output = node.outputs.front();
  replacement_[output] = result;
  uses_[result] += std::exchange(uses_[output], 0);
  std::string& name = graph_.values[result].name;
  if (name.empty()) name = graph_.values[output].name;

  for (size_t i = first_emitted; i + 1 < nodes_.size(); ++i) nodes_[i]->layers = node.layers;
  std::vector<std::string> layers = release(node);
  if (producer(result) != nullptr) join(nodes_[producer_[result]]->layers, std::move(layers));
}

void Editor::finish() {
  for (const std::unique_ptr<Node>& node : nodes_) {
    if (node) graph_.nodes.push_back(std::move(*node));
  }
  for (graph::Port& port : graph_.outputs) port.value = replacement_[port.value];
}

}  // namespace pippin::passes
