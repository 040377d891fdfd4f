#include "gpu/fusion.h"

#include <set>

#include "custom/op.h"
#include "gpu/kernels/rules.h"
#include "gpu/prepare.h"
#include "ops/concat.h"
#include "ops/conv.h"
#include "ops/matmul.h"
#include "ops/slice.h"
#include "ops/softmax.h"

namespace pippin::gpu {
namespace {

// These bound a kernel's arguments and the time to compile it.
constexpr int kMaxLoads = 12;
constexpr int kMaxDepth = 24;
constexpr size_t kMaxEpilogue = 6;
constexpr size_t kMaxOperands = 6;
// Fewer would leave most of a tile, and of the device, idle.
constexpr int64_t kMinQueries = 16;

// Whether a node reads each element of an input many times, or wants to copy it as it is.
bool rereads(const graph::Graph& graph, const Node& node, size_t input) {
  if (const auto* conv = node.as<ops::Conv>(); conv != nullptr && input == 0) {
    // A tile's patch is read once for all of its taps.
    const bool has_patch = conv->groups == 1 && conv->window[0].size * conv->window[1].size > 1;
    return !has_patch;
  }
  if (is_one_of(node, {"matmul"}) && input == 1) {
    // A single row takes each element once, unless the operand is broadcast.
    const Shape& right = graph.shape(node.inputs[1]);
    const int64_t depth = graph.shape(node.inputs[0]).end()[-1];
    return graph.shape(node.outputs[0]).elements() * depth > right.elements();
  }
  if (is_one_of(node, {"scatter"})) return input > 0;
  if (is_one_of(node, {"conv", "matmul"})) return input < 3;
  if (is_one_of(node, {"pointwise", "slice"})) {
    return graph.shape(node.inputs[input]).elements() < graph.shape(node.outputs[0]).elements();
  }
  return !is_one_of(node, {"reshape", "transpose", "shuffle", "pad", "concat", "reduce", "moments",
                           "softmax", "normalize"});
}

// Whether each of its readers can compute a node again for less than a launch costs: a few sums
// and products on a few elements, as positions and masks are.
bool is_trivial(const graph::Graph& graph, const Node& node) {
  using ops::Function;
  const auto* pointwise = node.as<ops::Pointwise>();
  if (pointwise == nullptr || graph.shape(node.outputs[0]).elements() > 4096) return false;
  if (is_integer(pointwise->dtype)) return pointwise->terms.size() <= 12;
  return node.inputs.size() == 1 && pointwise->terms.size() == 3 &&
         pointwise->terms.back().function == Function::mul;
}

}  // namespace

Fusion::Fusion(graph::Graph graph, const Target& target, Precision precision)
    : graph_(prepared(std::move(graph))), precision_(precision) {
  link();
  find_attention(target);
  store_shared_work();
  store_deep_work();
  form_groups();
  merge_maps();
  lay_out();
}

bool Fusion::multiplies_halves(const Node& node) const {
  const auto is_half = [&](ValueId value) { return graph_.type(value).dtype == DType::float16; };
  return precision_ == Precision::fast ||
         (is_half(node.outputs[0]) && is_half(node.inputs[0]) && is_half(node.inputs[1]));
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

void Fusion::find_attention(const Target& target) {
  in_scores_.resize(storage_.size());
  // The node that makes a value of the scores' shape for one reader alone.
  const auto maker = [&](ValueId value, const Shape& shape) {
    const bool fits =
        !storage_[value].stored && readers_[value].size() == 1 && graph_.shape(value) == shape;
    return fits ? producers_[value] : nullptr;
  };
  const auto takes_activations = [&](const Node* node) {
    return node != nullptr && node->as<ops::MatMul>() != nullptr &&
           !graph_.values[node->inputs[1]].constant;
  };
  // The sums are rescaled as they grow, so they must start from zero.
  const auto has_bias = [&](const Node& node) { return node.inputs.size() > 2; };
  for (const Node& second : graph_.nodes) {
    if (!takes_activations(&second) || has_bias(second) ||
        std::ranges::count(second.inputs, second.inputs[0]) > 1)
      continue;
    const Shape& result = graph_.shape(second.outputs[0]);
    const int last = result.rank() - 1;
    Shape shape = result;
    shape[last] = graph_.shape(second.inputs[0]).end()[-1];
    const Node* node = maker(second.inputs[0], shape);
    const auto* softmax = node != nullptr ? node->as<ops::Softmax>() : nullptr;
    if (softmax == nullptr || softmax->axis != last || shape[last - 1] < kMinQueries) continue;
    std::vector chain{node};
    node = maker(node->inputs[0], shape);
    if (node != nullptr && is_one_of(*node, {"pointwise"}) && node->inputs.size() <= kMaxOperands) {
      chain.insert(chain.begin(), node);
      for (const ValueId input : chain[0]->inputs) {
        if (takes_activations(maker(input, shape))) node = producers_[input];
      }
    }
    if (!takes_activations(node) || scores_.contains(node) ||
        multiplies_halves(*node) != multiplies_halves(second) ||
        !attention_fits(target, graph_.shape(node->inputs[0]).end()[-1], result[last],
                        multiplies_halves(second))) {
      continue;
    }
    chain.insert(chain.begin(), node);
    for (const Node* member : chain) in_scores_[member->outputs[0]] = true;
    scores_[&second] = chain;
  }
}

void Fusion::store_shared_work() {
  // How often each element would be computed, were it not stored.
  std::vector<double> reads(storage_.size());
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const ValueId output = node->outputs[0];
    const Role role = role_of(*node);
    const bool only_moves =
        role == Role::view || node->op->name() == "pad" || is_trivial(graph_, *node);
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
      const bool is_query = in_scores_[output] && i == 0;
      reads[input] += rereads(graph_, *node, i) && !is_query ? 2 : runs * share;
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
    if (role_of(node) >= Role::anchor || in_scores_[output]) continue;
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
        node.inputs.size() > kMaxOperands || !std::ranges::all_of(node.inputs, is_known)) {
      continue;
    }
    known.insert(output);
    pending.insert(readers_[output].begin(), readers_[output].end());
    if (storage_[output].stored) followers.push_back(&node);
  }
  return followers;
}

void Fusion::form_groups() {
  std::vector<bool> claimed = in_scores_;
  // Backwards: of two anchors that feed one sum, the later takes it.
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    const Role role = role_of(*node);
    if (role < Role::anchor || in_scores_[node->outputs[0]]) continue;
    Group& group =
        groups_.emplace_back(role == Role::anchor ? extend(*node, claimed) : Group{&*node});
    for (const Node* member : group.epilogue) claimed[member->outputs[0]] = true;
    if (scores_.contains(&*node)) group.scores = scores_.at(&*node);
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

// A pointwise kernel joins the one before it, if it reads that one's results only at its own
// points.
void Fusion::merge_maps() {
  std::vector<Group> merged;
  for (Group& group : groups_) {
    Group* const before = merged.empty() ? nullptr : &merged.back();
    const auto is_simple = [&](const Node& node) {
      return is_one_of(node, {"pointwise"}) && node.inputs.size() <= kMaxOperands;
    };
    const auto is_independent = [&](ValueId value) {
      if (storage_[value].stored) return true;
      const Node& view = *producers_[value];
      if (role_of(view) != Role::view || !storage_[view.inputs[0]].stored) return false;
      const Node* source = producers_[view.inputs[0]];
      return source != before->head && std::ranges::count(before->followers, source) == 0;
    };
    if (before != nullptr && is_simple(*before->head) && is_simple(*group.head) &&
        before->followers.size() < 2 &&
        graph_.shape(before->result()) == graph_.shape(group.result()) &&
        std::ranges::all_of(group.head->inputs, is_independent)) {
      before->followers.push_back(group.head);
    } else {
      merged.push_back(std::move(group));
    }
  }
  groups_ = std::move(merged);
}

}  // namespace pippin::gpu
