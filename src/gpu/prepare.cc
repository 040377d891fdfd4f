#include "gpu/prepare.h"

#include <set>
#include <utility>

#include "base/arrays.h"
#include "base/hash.h"
#include "custom/op.h"
#include "gpu/fusion.h"
#include "ops/concat.h"
#include "ops/matmul.h"
#include "ops/pointwise.h"
#include "ops/reshape.h"
#include "ops/scatter.h"
#include "ops/slice.h"
#include "ops/sort.h"

namespace pippin::gpu {
namespace {

// Each element of a concatenation reads all of its parts, and keeps one.
constexpr size_t kMaxParts = 6;
// Each element of a scatter looks at up to this many updates; more are searched.
constexpr int64_t kMaxUnsorted = 4;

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

void sort_updates(graph::Graph& graph, Node& node) {
  using Kind = ops::Term::Kind;
  using ops::Function;
  const int64_t count = graph.shape(node.inputs[1])[1];
  if (count <= kMaxUnsorted) return;
  const auto from_zero = std::make_shared<ops::Pointwise>();
  from_zero->dtype = DType::int32;
  from_zero->terms = {
      {Kind::input, true},
      {Kind::literal, true},
      {Kind::literal, true, {}, {}, static_cast<double>(graph.shape(node.inputs[0])[1])},
      {Kind::call, true, Function::less, {0, 1}},
      {Kind::call, true, Function::add, {0, 2}},
      {Kind::call, true, Function::select, {3, 4, 0}}};
  const auto sort = std::make_shared<ops::Sort>();
  sort->count = count;
  node.inputs.push_back(append(graph, from_zero, {node.inputs[1]}, node.layers));
  node.inputs.push_back(append(graph, sort, {node.inputs.back()}, node.layers));
}

// Input `position` of some products, side by side along `axis`.
ValueId join_constants(graph::Graph& graph, const std::vector<Node>& products, size_t position,
                       int axis) {
  std::vector<graph::Constant> parts;
  uint64_t key = hash_of(hash_bytes("side by side"), axis);
  graph::Type type = graph.type(products[0].inputs[1]);
  if (position == 2) type.shape = {1};
  type.shape[axis] = 0;
  for (const Node& product : products) {
    const int64_t columns = graph.shape(product.outputs[0]).end()[-1];
    if (position < product.inputs.size()) {
      parts.push_back(graph.values[product.inputs[position]].constant.value());
    } else {
      const graph::Tensor zeros({type.dtype, {columns}});
      std::ranges::fill(zeros.floats(), 0.0F);
      parts.emplace_back(zeros);
    }
    key = hash_of(key, parts.back().key());
    type.shape[axis] += columns;
  }
  const auto read = [=] {
    const graph::Tensor whole(type);
    Shape begin = Shape::filled(type.shape.rank(), 0);
    for (const graph::Constant& part : parts) {
      copy_array(part.read().view(), block_of(whole.view(), part.type().shape, begin));
      begin[axis] += part.type().shape[axis];
    }
    return whole;
  };
  return graph.add({type, {}, graph::Constant(type, key, read)});
}

void join_products(graph::Graph& graph, const std::vector<Node>& products) {
  const Node& first = products[0];
  std::vector<std::string> layers;
  for (const Node& product : products)
    layers.insert(layers.end(), product.layers.begin(), product.layers.end());
  const ValueId weights =
      join_constants(graph, products, 1, first.as<ops::MatMul>()->transpose_b ? 0 : 1);
  const ValueId all = append(
      graph, first.op, {first.inputs[0], weights, join_constants(graph, products, 2, 0)}, layers);
  const int rank = graph.shape(all).rank();
  Shape begin = Shape::filled(rank, 0);
  for (const Node& product : products) {
    const auto slice = std::make_shared<ops::Slice>();
    slice->begin = begin;
    slice->step = Shape::filled(rank, 1);
    slice->shape = graph.shape(product.outputs[0]);
    graph.nodes.push_back({slice, {all}, product.outputs});
    begin[rank - 1] += slice->shape[rank - 1];
  }
}

// By result: the products that multiply the same value alike, such as an attention's projections.
// As one they take one launch and fill the device better. Only those that go on to be reshaped are
// taken, since pointwise work could no longer join their kernel.
std::map<ValueId, std::shared_ptr<std::vector<Node>>> find_siblings(const graph::Graph& graph) {
  std::set<ValueId> reshaped;
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Reshape>() != nullptr) reshaped.insert(node.inputs[0]);
  }
  const auto is_constant = [&](ValueId value) { return graph.values[value].constant.has_value(); };
  std::map<std::tuple<ValueId, DType, std::string>, std::shared_ptr<std::vector<Node>>> families;
  std::map<ValueId, std::shared_ptr<std::vector<Node>>> result;
  for (const Node& node : graph.nodes) {
    if (node.as<ops::MatMul>() == nullptr || !reshaped.contains(node.outputs[0]) ||
        node.inputs.size() > 3 || graph.shape(node.inputs[1]).rank() != 2 ||
        !std::ranges::all_of(std::span(node.inputs).subspan(1), is_constant)) {
      continue;
    }
    auto& family =
        families[{node.inputs[0], graph.type(node.inputs[1]).dtype, node.op->attributes()}];
    if (!family) family = std::make_shared<std::vector<Node>>();
    family->push_back(node);
    result[node.outputs[0]] = family;
  }
  std::erase_if(result, [](const auto& entry) { return entry.second->size() < 2; });
  return result;
}

// Ports and custom layers fix the layout of their values, so no value may serve two of them.
void isolate_ports(graph::Graph& graph) {
  std::set<ValueId> taken;
  std::set<ValueId> unlike_custom;
  const auto suits_custom = [&](const graph::Port& port) {
    return port_storage(graph, port).element == graph::held_as(graph.type(port.value).dtype);
  };
  for (const graph::Port& port : graph.inputs) {
    taken.insert(port.value);
    if (!suits_custom(port)) unlike_custom.insert(port.value);
  }
  std::set<ValueId> customs;
  std::set<ValueId> read;
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (node.as<custom::Custom>() != nullptr) {
      for (ValueId& input : node.inputs) {
        if (unlike_custom.contains(input)) input = append_copy(graph, input);
      }
      customs.insert(node.outputs.begin(), node.outputs.end());
    }
    read.insert(node.inputs.begin(), node.inputs.end());
    graph.nodes.push_back(std::move(node));
  }
  for (graph::Port& port : graph.outputs) {
    if (graph.shape(port.value).elements() == 0) continue;
    if (!taken.insert(port.value).second || graph.values[port.value].constant ||
        read.contains(port.value) || (customs.contains(port.value) && !suits_custom(port))) {
      port.value = append_copy(graph, port.value);
    }
  }
}

}  // namespace

graph::Graph prepared(graph::Graph graph) {
  const auto siblings = find_siblings(graph);
  for (Node& node : std::exchange(graph.nodes, {})) {
    if (const auto found = siblings.find(node.outputs[0]); found != siblings.end()) {
      if (found->second->front().outputs == node.outputs) join_products(graph, *found->second);
      continue;
    }
    if (node.as<ops::Concat>() != nullptr) narrow_concat(graph, node);
    if (node.as<ops::Scatter>() != nullptr) sort_updates(graph, node);
    graph.nodes.push_back(std::move(node));
  }
  isolate_ports(graph);
  return graph;
}

}  // namespace pippin::gpu
