#include "graph/builder.h"

#include "base/fail.h"
#include "base/hash.h"
#include "graph/retype.h"

namespace pippin::graph {
namespace {

// Up to this size, holding a constant costs less than its recipe.
constexpr int64_t kSmall = 4096;
// A recipe is followed anew for each use, which is exponential where recipes share parts.
constexpr int kMaxRecipeSteps = 48;
// A broadcast past this size is cheaper to compute in each prediction than to hold.
constexpr int64_t kMaxExpanded = int64_t{1} << 20;
constexpr int64_t kMaxGrowth = 4;
// The tensors are held to the layers, so that a small file can't fill the memory.
constexpr size_t kFreeValues = 100'000;
constexpr size_t kValuesPerLayer = 64;
constexpr size_t kMaxValues = size_t{1} << 21;
// Each new decision lowers the graph again, so their cost is quadratic.
constexpr size_t kMaxDecisions = 2000;

void check_size(const Shape& shape) {
  double elements = 1;
  for (const int64_t size : shape) {
    require(size >= 0, "the shape {} has a negative size", shape);
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  }
  require(elements <= kMaxElements, "the shape {} has more than {} elements", shape, kMaxElements);
}

// Whether the constants that were given, not folded, have this many elements.
bool stores(const Graph& graph, const std::map<ValueId, int>& folded, int64_t elements) {
  for (auto id = static_cast<ValueId>(graph.values.size()); id-- > 0 && elements > 0;) {
    if (graph.values[id].constant && !folded.contains(id)) elements -= graph.shape(id).elements();
  }
  return elements <= 0;
}

int64_t total_elements(std::span<const Type> types) {
  int64_t total = 0;
  for (const Type& type : types) total += type.shape.elements();
  return total;
}

Tensor tensor_of(const Type& type, std::span<const double> values) {
  Tensor tensor(type);
  for (int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, values[values.size() == 1 ? 0 : i]);
  return tensor;
}

std::vector<Tensor> compute(const Op& op, const std::vector<Constant>& constants,
                            const std::vector<Type>& types) {
  std::vector<Tensor> inputs;
  inputs.reserve(constants.size());
  for (const Constant& constant : constants) inputs.push_back(constant.read());
  std::vector<Tensor> outputs(types.begin(), types.end());
  op.reference(inputs, outputs);
  return outputs;
}

}  // namespace

void Builder::check_room() const {
  const size_t most =
      std::min(kFreeValues + kValuesPerLayer * (layers_ + graph_.inputs.size()), kMaxValues);
  require<UnsupportedError>(graph_.values.size() < most,
                            "the model is past the limit of {} tensors for {} layers", most,
                            layers_);
}

ValueId Builder::computed(const Tensor& tensor) {
  computed_bytes_ += tensor.size() * kHeldBytes;
  return constant(Constant(tensor));
}

ValueId Builder::input(std::string name, const Type& type, bool picture) {
  check_size(type.shape);
  const ValueId value = graph_.add({type, name, {}});
  graph_.inputs.push_back({std::move(name), value, picture});
  return type.shape.elements() == 0 ? constant(Constant(Tensor(type))) : value;
}

void Builder::output(std::string name, ValueId value, bool picture) {
  graph_.outputs.push_back({std::move(name), value, picture});
}

ValueId Builder::input(std::string name, const Type& type, Port::Role role) {
  const ValueId value = input(std::move(name), type);
  graph_.inputs.back().role = role;
  return value;
}

void Builder::output(std::string name, ValueId value, Port::Role role) {
  graph_.outputs.push_back({std::move(name), value, false, role});
}

ValueId Builder::constant(const Constant& constant) {
  check_size(constant.type().shape);
  check_room();
  return graph_.add({constant.type(), {}, constant});
}

ValueId Builder::constant(const Type& type, std::span<const double> values) {
  check_size(type.shape);
  const int64_t size = type.shape.elements();
  require(values.size() == 1 || std::ssize(values) == size, "{} values don't fill the shape {}",
          values.size(), type.shape);
  if (values.size() != 1 || size <= kSmall) return computed(tensor_of(type, values));
  const double value = values[0];
  const uint64_t key =
      hash_bytes(fmt::format("{} {} {}", to_string(type.dtype), type.shape, value));
  return constant(Constant(type, key, [type, value] { return tensor_of(type, {&value, 1}); }));
}

ValueId Builder::scalar(double value, DType dtype) { return constant({dtype, {}}, {&value, 1}); }

std::vector<ValueId> Builder::add_node(std::shared_ptr<const Op> op, std::vector<ValueId> inputs) {
  const std::vector<Type> given = graph_.types(inputs);
  const std::vector<Type> types = op->infer(given);
  for (const Type& type : types) check_size(type.shape);

  std::vector<ValueId> outputs;
  const int64_t made = total_elements(types);
  if (made == 0) {
    for (const Type& type : types) outputs.push_back(constant(Constant(Tensor(type))));
    return outputs;
  }
  const int64_t read = total_elements(given);
  // Growth is also held against what the model stores, or a few doublings would fill any memory.
  const auto expands = [&] {
    if (read == 0 || made <= kMaxExpanded || made <= given.front().shape.elements()) return false;
    return made > kMaxGrowth * read || !stores(graph_, recipe_steps_, made / kMaxGrowth);
  };
  if (op->folds() &&
      std::ranges::all_of(inputs, [&](ValueId input) { return is_constant(input); }) &&
      !expands()) {
    return fold(op, inputs, types);
  }
  check_room();
  for (const Type& type : types) outputs.push_back(graph_.add({type, {}, {}}));
  Node& node = graph_.nodes.emplace_back(Node{std::move(op), std::move(inputs), outputs, {}});
  if (!layer_.empty()) node.layers.push_back(layer_);
  return outputs;
}

std::vector<ValueId> Builder::fold(const std::shared_ptr<const Op>& op,
                                   std::span<const ValueId> inputs,
                                   const std::vector<Type>& outputs) {
  std::vector<Constant> constants;
  uint64_t key = hash_of(hash_bytes(op->name()), hash_bytes(op->attributes()));
  int steps = 1;
  for (const ValueId input : inputs) {
    constants.push_back(graph_.values[input].constant.value());
    key = hash_of(key, constants.back().key());
    if (const auto found = recipe_steps_.find(input); found != recipe_steps_.end()) {
      steps += found->second;
    }
  }
  if (op->name() == "reshape" || op->name() == Retype::kName) {
    const ValueId result = constant(retyped(constants[0], outputs[0]));
    recipe_steps_[result] = steps;
    if (steps <= kMaxRecipeSteps) return {result};
  }
  std::vector<ValueId> results;
  if (steps > kMaxRecipeSteps ||
      std::max(total_elements(outputs), total_elements(graph_.types(inputs))) <= kSmall) {
    for (const Tensor& tensor : compute(*op, constants, outputs)) {
      results.push_back(computed(tensor));
      if (tensor.size() > kSmall) recipe_steps_[results.back()] = 0;
    }
    return results;
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    results.push_back(constant(Constant(outputs[i], hash_of(key, i), [op, constants, outputs, i] {
      return compute(*op, constants, outputs)[i];
    })));
    recipe_steps_[results.back()] = steps;
  }
  return results;
}

Tensor Builder::decide(ValueId value, std::span<const double> guess, std::vector<ValueId> kept) {
  if (const auto& known = graph_.values[value].constant) return known->read();
  if (const auto found = outcomes_.find(value); found != outcomes_.end()) return found->second;
  const size_t index = graph_.decisions.size();
  require<UnsupportedError>(index < kMaxDecisions,
                            "more than {} turns, branches and sizes depend on data", kMaxDecisions);
  graph_.decisions.push_back({value, static_cast<ValueId>(graph_.values.size()), std::move(kept)});
  if (index < decided_.size()) return outcomes_[value] = decided_[index];
  require(guess.size() == 1 || std::ssize(guess) == shape(value).elements(),
          "expected {} values, got the shape {}", guess.size(), shape(value));
  return outcomes_[value] = tensor_of(type(value), guess);
}

}  // namespace pippin::graph
