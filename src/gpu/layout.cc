// The half of `Fusion` that decides how values lie in memory.

#include <set>
#include <utility>

#include "custom/op.h"
#include "gpu/fusion.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/reshape.h"

namespace pippin::gpu {
namespace {

// Each element of a concatenation reads all of its parts, and keeps one.
constexpr size_t kMaxParts = 6;
// Smaller constants stay in float32: folding may have given them more digits than float16 has.
constexpr int64_t kLargeConstant = 65536;

DType declared_element(DType dtype) {
  return dtype == DType::float16 ? dtype : graph::held_as(dtype);
}

Shape channels_last(const Shape& shape) {
  return {shape[1] * shape[2] * shape[3], 1, shape[3] * shape[1], shape[1]};
}

ValueId append(graph::Graph& graph, std::shared_ptr<const graph::Op> op,
               std::vector<ValueId> inputs, const std::vector<std::string>& layers) {
  const ValueId result = graph.add({op->infer(graph.types(inputs))[0]});
  graph.nodes.push_back({std::move(op), std::move(inputs), {result}, layers});
  return result;
}

ValueId append_copy(graph::Graph& graph, ValueId value) {
  const auto copy = std::make_shared<ops::Reshape>();
  copy->shape = graph.shape(value);
  return append(graph, copy, {value}, {});
}

// Makes a tree of a concatenation with many parts.
void narrow_concat(graph::Graph& graph, Node& node) {
  while (node.inputs.size() > kMaxParts) {
    std::vector<ValueId> joined;
    for (auto part = node.inputs.begin(); part != node.inputs.end();) {
      const auto end = part + std::min<ptrdiff_t>(kMaxParts, node.inputs.end() - part);
      joined.push_back(end - part == 1 ? *part : append(graph, node.op, {part, end}, node.layers));
      part = end;
    }
    node.inputs = joined;
  }
}

Storage port_storage(const graph::Graph& graph, const graph::Port& port) {
  const graph::Type& type = graph.type(port.value);
  if (port.picture && type.shape[1] > 1) return {true, DType::uint8, channels_last(type.shape)};
  return {true, declared_element(type.dtype), dense_strides(type.shape)};
}

}  // namespace

// Ports and custom layers fix the layout of their values, so no value may serve two of them.
void Fusion::isolate_ports() {
  std::set<ValueId> taken;
  std::set<ValueId> unlike_custom;
  const auto suits_custom = [&](const graph::Port& port) {
    return port_storage(graph_, port).element == graph::held_as(graph_.type(port.value).dtype);
  };
  for (const graph::Port& port : graph_.inputs) {
    taken.insert(port.value);
    if (!suits_custom(port)) unlike_custom.insert(port.value);
  }
  std::set<ValueId> customs;
  std::set<ValueId> read;
  for (Node& node : std::exchange(graph_.nodes, {})) {
    if (node.as<ops::Concat>() != nullptr) narrow_concat(graph_, node);
    if (node.as<custom::Custom>() != nullptr) {
      for (ValueId& input : node.inputs) {
        if (unlike_custom.contains(input)) input = append_copy(graph_, input);
      }
      customs.insert(node.outputs.begin(), node.outputs.end());
    }
    read.insert(node.inputs.begin(), node.inputs.end());
    graph_.nodes.push_back(std::move(node));
  }
  for (graph::Port& port : graph_.outputs) {
    if (graph_.shape(port.value).elements() == 0) continue;
    if (!taken.insert(port.value).second || graph_.values[port.value].constant ||
        read.contains(port.value) || (customs.contains(port.value) && !suits_custom(port))) {
      port.value = append_copy(graph_, port.value);
    }
  }
}

// The values that windows slide over, and all of four axes that are tied to them axis for axis.
std::vector<bool> Fusion::find_pictures() const {
  std::vector<bool> found(storage_.size());
  std::vector<ValueId> pending;
  const auto mark = [&](ValueId value) {
    const Shape& shape = graph_.shape(value);
    if (found[value] || shape.rank() != 4 || shape[2] * shape[3] == 1) return;
    found[value] = true;
    pending.push_back(value);
  };
  const auto spread = [&](const Node* node) {
    if (node == nullptr || !is_one_of(*node, {"pointwise", "pad", "slice", "concat", "resize",
                                              "shuffle", "normalize", "softmax"})) {
      return;
    }
    for (const ValueId value : node->inputs) mark(value);
    mark(node->outputs[0]);
  };
  for (const Node& node : graph_.nodes) {
    if (!is_one_of(node, {"conv", "pool"})) continue;
    mark(node.inputs[0]);
    mark(node.outputs[0]);
    if (node.inputs.size() > 3) mark(node.inputs[3]);
  }
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    spread(producers_[value]);
    for (const Node* reader : readers_[value]) spread(reader);
  }
  return found;
}

void Fusion::lay_out() {
  const std::vector<bool> pictures = find_pictures();
  for (ValueId value = 0; value < std::ssize(storage_); ++value) {
    const auto& [dtype, shape] = graph_.type(value);
    Storage& storage = storage_[value];
    storage.strides = pictures[value] ? channels_last(shape) : dense_strides(shape);
    storage.element = declared_element(dtype);
    if (precision_ == Precision::fast && is_float(dtype) && pictures[value]) {
      storage.element = DType::float16;
    }
    if (graph_.values[value].constant && shape.elements() < kLargeConstant) {
      storage.element = graph::held_as(dtype);
    }
  }
  for (const Node& node : graph_.nodes) {
    if (node.as<ops::Conv>() == nullptr || !graph_.values[node.inputs[1]].constant) continue;
    // Read as they are only by convolutions whose threads each take neighbouring channels.
    const Shape& shape = graph_.shape(node.inputs[1]);
    storage_[node.inputs[1]] = {true,
                                multiplies_halves(node) ? DType::float16 : DType::float32,
                                {1, shape[0] * shape[2] * shape[3], shape[0] * shape[3], shape[0]}};
  }
  for (const Node& node : graph_.nodes) {
    if (node.as<custom::Custom>() == nullptr) continue;
    for (const auto* values : {&node.inputs, &node.outputs}) {
      for (const ValueId value : *values) {
        storage_[value] = {true, graph::held_as(graph_.type(value).dtype),
                           dense_strides(graph_.shape(value))};
      }
    }
  }
  for (const auto* ports : {&graph_.inputs, &graph_.outputs}) {
    for (const graph::Port& port : *ports) storage_[port.value] = port_storage(graph_, port);
  }
}

}  // namespace pippin::gpu
