// The half of `Fusion` that decides how values lie in memory.

#include "custom/op.h"
#include "gpu/fusion.h"
#include "ops/conv.h"
#include "ops/matmul.h"

namespace pippin::gpu {
namespace {

// Smaller constants stay in float32: folding may have given them more digits than float16 has.
constexpr int64_t kLargeConstant = 65536;

DType declared_element(DType dtype) {
  return dtype == DType::float16 ? dtype : graph::held_as(dtype);
}

Shape channels_last(const Shape& shape) {
  return {shape[1] * shape[2] * shape[3], 1, shape[3] * shape[1], shape[1]};
}

}  // namespace

Storage port_storage(const graph::Graph& graph, const graph::Port& port) {
  const graph::Type& type = graph.type(port.value);
  if (port.picture && type.shape[1] > 1) return {true, DType::uint8, channels_last(type.shape)};
  return {true, declared_element(type.dtype), dense_strides(type.shape)};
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
    if (!is_one_of(node, {"conv", "matmul"}) || !graph_.values[node.inputs[1]].constant) continue;
    if (const auto* product = node.as<ops::MatMul>()) {
      // Read as they are only by dot products, whose teams each take a column.
      const Shape& shape = graph_.shape(node.inputs[1]);
      Shape& strides = storage_[node.inputs[1]].strides = dense_strides(shape);
      const int last = shape.rank() - 1;
      if (!product->transpose_b) {
        strides[last - 1] = 1;
        strides[last] = shape[last - 1];
      }
      continue;
    }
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
