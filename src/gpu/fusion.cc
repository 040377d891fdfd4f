#include "gpu/fusion.h"

#include <set>

#include "custom/op.h"
#include "gpu/kernels/rules.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/reshape.h"
#include "ops/slice.h"

namespace pippin::gpu {
namespace {

// Each element of a concatenation reads all of its parts, and keeps one.
constexpr size_t kMaxParts = 6;
// These bound a kernel's arguments and the time to compile it.
constexpr int kMaxLoads = 12;
constexpr int kMaxDepth = 24;
constexpr size_t kMaxEpilogue = 6;
// Smaller constants stay in float32: folding may have given them more digits than float16 has.
constexpr int64_t kLargeConstant = 65536;

bool is_one_of(const Node& node, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, node.op->name()) != names.end();
}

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

// Whether a node reads each element of an input many times, or wants to copy it as it is.
bool rereads(const graph::Graph& graph, const Node& node, size_t input) {
  if (const auto* conv = node.as<ops::Conv>(); conv != nullptr && input == 0) {
    // A tile's patch is read once for all of its taps.
    const bool has_patch = conv->groups == 1 && conv->window[0].size * conv->window[1].size > 1;
    return !has_patch;
  }
  if (is_one_of(node, {"conv", "matmul"})) return input < 3;
  if (is_one_of(node, {"pointwise", "slice"})) {
    return graph.shape(node.inputs[input]).elements() < graph.shape(node.outputs[0]).elements();
  }
  return !is_one_of(node, {"reshape", "transpose", "shuffle", "pad", "concat", "reduce", "moments",
                           "softmax", "normalize"});
}

}  // namespace

Storage port_storage(const graph::Graph& graph, const graph::Port& port) {
  const graph::Type& type = graph.type(port.value);
  if (port.picture && type.shape[1] > 1) return {true, DType::uint8, channels_last(type.shape)};
  return {true, declared_element(type.dtype), dense_strides(type.shape)};
}

Fusion::Fusion(graph::Graph graph, Precision precision)
    : graph_(std::move(graph)), precision_(precision) {
  isolate_ports();
  link();
  store_shared_work();
  store_deep_work();
  form_groups();
  lay_out();
}

bool Fusion::multiplies_halves(const Node& node) const {
  const auto is_half = [&](ValueId value) {
    return graph_.type(value).dtype == DType::float16 || graph_.values[value].constant;
  };
  return precision_ == Precision::fast || (graph_.type(node.outputs[0]).dtype == DType::float16 &&
                                           is_half(node.inputs[0]) && is_half(node.inputs[1]));
}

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

void Fusion::link() {
  storage_.resize(graph_.values.size());
  producers_.resize(graph_.values.size());
  readers_.resize(graph_.values.size());
  for (const Node& node : graph_.nodes) {
    for (const ValueId output : node.outputs) producers_[output] = &node;
    for (const ValueId input : node.inputs) {
      if (readers_[input].empty() || readers_[input].back() != &node) {
        readers_[input].push_back(&node);
      }
      if (node.as<custom::Custom>() != nullptr) storage_[input].stored = true;
    }
  }
  for (size_t value = 0; value < storage_.size(); ++value) {
    if (producers_[value] == nullptr) storage_[value].stored = true;
  }
  for (const graph::Port& port : graph_.outputs) storage_[port.value].stored = true;
}

void Fusion::store_shared_work() {
  // How often each element would be computed, were it not stored.
  std::vector<double> reads(storage_.size());
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const ValueId output = node->outputs[0];
    const Role role = role_of(*node);
    const bool only_moves = role == Role::view || node->op->name() == "pad";
    bool& stored = storage_[output].stored;
    if (role == Role::element && !only_moves && reads[output] > 1.01) stored = true;
    // As a convolution's input it would cost a load per part.
    if (node->as<ops::Concat>() != nullptr) {
      stored |= std::ranges::any_of(readers_[output], [](const Node* reader) {
        return is_one_of(*reader, {"conv", "pad", "concat"});
      });
    }
    const double runs = only_moves && !stored ? reads[output] : 1;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      const ValueId input = node->inputs[i];
      double share = 1;
      if (node->op->name() == "slice") {
        share = static_cast<double>(graph_.shape(output).elements()) /
                static_cast<double>(graph_.shape(input).elements());
      }
      reads[input] += rereads(graph_, *node, i) ? 2 : runs * share;
    }
  }
}

void Fusion::store_deep_work() {
  std::vector<int> loads(storage_.size(), 1);
  std::vector<int> depths(storage_.size(), 0);
  for (const Node& node : graph_.nodes) {
    const ValueId output = node.outputs[0];
    int sum = 0;
    int depth = 0;
    for (const ValueId input : node.inputs) sum += loads[input];
    for (const ValueId input : node.inputs) {
      if (sum > 2 * kMaxLoads && loads[input] > 1) storage_[input].stored = true;
      depth = std::max(depth, depths[input] + 1);
    }
    if (role_of(node) >= Role::anchor) continue;
    if (sum > kMaxLoads || depth > kMaxDepth) storage_[output].stored = true;
    if (storage_[output].stored) continue;
    loads[output] = sum;
    depths[output] = depth;
  }
}

Group Fusion::extend(const Node& anchor, const std::vector<bool>& claimed) const {
  Group group{&anchor};
  size_t worthwhile = 0;
  size_t operands = 0;
  for (ValueId value = group.result(); group.epilogue.size() < kMaxEpilogue;) {
    if (storage_[value].stored || readers_[value].size() != 1) break;
    const Node& next = *readers_[value][0];
    if (!is_one_of(next, {"pointwise", "reshape", "transpose", "shuffle"}) ||
        claimed[next.outputs[0]] ||
        graph_.shape(value).elements() != graph_.shape(next.outputs[0]).elements() ||
        (operands += next.inputs.size() - 1) > kMaxLoads) {
      break;
    }
    group.epilogue.push_back(&next);
    value = group.result();
    // A last reshape or transposition is left to its readers, who know which order suits them.
    if (storage_[value].stored || is_one_of(next, {"pointwise", "shuffle"})) {
      worthwhile = group.epilogue.size();
    }
  }
  group.epilogue.resize(worthwhile);
  return group;
}

std::vector<const Node*> Fusion::followers_of(const Group& group,
                                              const std::vector<bool>& claimed) const {
  if (group.head->op->name() != "moments" || !group.epilogue.empty()) return {};
  Shape channels = graph_.shape(group.result());
  channels[2] = 1;
  std::set<ValueId> known{group.result()};
  const auto is_known = [&](ValueId value) {
    return known.contains(value) || graph_.values[value].constant;
  };
  std::vector<const Node*> followers;
  // In the graph's order, which is that of the addresses.
  std::set<const Node*> pending(readers_[group.result()].begin(), readers_[group.result()].end());
  while (!pending.empty() && followers.size() < kMaxEpilogue) {
    const Node& node = *pending.extract(pending.begin()).value();
    const ValueId output = node.outputs[0];
    const auto* slice = node.as<ops::Slice>();
    const bool keeps_channels =
        slice != nullptr ? slice->step == Shape::filled(4, 1) : is_one_of(node, {"pointwise"});
    if (!keeps_channels || claimed[output] || graph_.shape(output) != channels ||
        node.inputs.size() > kMaxEpilogue || !std::ranges::all_of(node.inputs, is_known)) {
      continue;
    }
    known.insert(output);
    pending.insert(readers_[output].begin(), readers_[output].end());
    if (storage_[output].stored) followers.push_back(&node);
  }
  return followers;
}

void Fusion::form_groups() {
  std::vector<bool> claimed(storage_.size());
  // Backwards: of two anchors that feed one sum, the later takes it.
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const Role role = role_of(*node);
    if (role < Role::anchor) continue;
    Group& group =
        groups_.emplace_back(role == Role::anchor ? extend(*node, claimed) : Group{&*node});
    for (const Node* member : group.epilogue) claimed[member->outputs[0]] = true;
    group.followers = followers_of(group, claimed);
    for (const Node* member : group.followers) claimed[member->outputs[0]] = true;
    storage_[group.result()].stored = true;
    if (role == Role::closed) {
      for (const ValueId output : node->outputs) storage_[output].stored = true;
    }
  }
  for (const Node& node : graph_.nodes) {
    const ValueId output = node.outputs[0];
    if (role_of(node) < Role::anchor && storage_[output].stored && !claimed[output]) {
      groups_.push_back({&node});
    }
  }
  std::ranges::sort(groups_, {}, [&](const Group& group) { return producers_[group.result()]; });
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
