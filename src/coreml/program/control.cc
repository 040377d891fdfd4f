#include "coreml/limits.h"
#include "coreml/program/call.h"
#include "custom/lower.h"
#include "ops/build_indexing.h"
#include "ops/build_loop.h"
#include "ops/roll_up.h"

namespace pippin::coreml::program {
namespace {

using namespace ops;

constexpr int64_t kMaxItems = 1'000'000;
// Constants that a turn works out count as layers, by their size.
constexpr int64_t kBytesPerLayer = 500;

Values run(Call& c, size_t block, const Values& arguments) {
  require(c.operation.blocks.size() == 2, "expected 2 blocks, got {}", c.operation.blocks.size());
  Values results;
  for (std::optional<Value>& result : c.lowering.run(c.operation.blocks[block], arguments)) {
    if (!result) throw Call::Skipped{};
    results.push_back(std::move(*result));
  }
  return results;
}

ValueId condition_of(Call& c, const Values& condition) {
  require(condition.size() == 1, "a condition should be one value, not {}", condition.size());
  return cast(c.b, reshape(c.b, c.lowering.tensor(condition[0]), {1}), DType::boolean);
}

Values cond(Call& c) {
  const double guess = 1;
  const bool holds = c.b.decide(condition_of(c, c.values("pred")), {&guess, 1}).get(0) != 0;
  return run(c, holds ? 0 : 1, {});
}

bool writes_state(const Operation& operation) {
  return operation.type == "write_state" ||
         std::ranges::any_of(operation.blocks, [](const Block& block) {
           return std::ranges::any_of(block.operations, writes_state);
         });
}

// The operation and those within it. Constants cost nothing to run again.
int64_t layers_in(const Operation& operation) {
  int64_t count = operation.type == "const" ? 0 : 1;
  for (const Block& block : operation.blocks) {
    for (const Operation& inner : block.operations) count += layers_in(inner);
  }
  return count;
}

Loop::Variables tensors_of(Call& c, const Values& variables) {
  Loop::Variables tensors;
  for (const Value& variable : variables) tensors.emplace_back(c.lowering.tensor(variable));
  return tensors;
}

Values repeated_turn(Call& c, Loop& loop, ValueId condition, const Values& initial) {
  Loop::Variables tensors = tensors_of(c, initial);
  const bool taken = loop.enter(condition, tensors);
  Values variables;
  for (const std::optional<ValueId>& tensor : tensors) variables.emplace_back(tensor.value());
  if (!taken) return variables;
  variables = run(c, 1, variables);
  loop.repeat(condition_of(c, run(c, 0, variables)), tensors_of(c, variables));
  return variables;
}

// Lowers one turn aside, to see whether the loop is a recurrent layer.
std::optional<Values> rolled_up(Call& c, const Values& initial) {
  const std::vector<Block>& blocks = c.operation.blocks;
  const auto has = [&](std::string_view type) {
    return std::ranges::count(blocks[1].operations, type, &Operation::type) > 0;
  };
  if (initial.size() != 2 || blocks.size() != 2 || !has("linear") || !has("scatter") ||
      has("while_loop") || c.lowering.bucket) {
    return std::nullopt;
  }
  const ValueId counter = c.lowering.tensor(initial[0]);
  const ValueId list = c.lowering.tensor(initial[1]);
  if (!c.b.is_constant(counter) || c.b.shape(counter).elements() != 1 ||
      c.b.decide(counter, {}).get(0) != 0) {
    return std::nullopt;
  }
  graph::Builder copy = c.b;
  Lowering aside = c.lowering.continued_on(copy);
  const Values variables{copy.input("", c.b.type(counter)), copy.input("", c.b.type(list))};
  std::vector<ValueId> results;
  for (const Block& block : blocks) {
    for (const std::optional<Value>& result : aside.run(block, variables)) {
      if (!result || result->items) return std::nullopt;
      results.push_back(aside.tensor(*result));
    }
  }
  if (results.size() != 3 || copy.graph().decisions.size() != c.b.graph().decisions.size())
    return std::nullopt;
  const std::optional<RolledUp> after = roll_up(
      c.b, {copy.graph(), variables[0].id, variables[1].id, results[0], results[1], results[2]},
      list);
  if (!after) return std::nullopt;
  return Values{filled(c.b, c.b.type(counter), static_cast<double>(after->turns)), after->list};
}

Values while_loop(Call& c) {
  Values variables = c.values("loop_vars");
  // Lists and states exist only while lowering, so a loop that changes them stays unrolled.
  const bool of_tensors =
      !writes_state(c.operation) && std::ranges::none_of(variables, [](const Value& variable) {
        return variable.items || !variable.state.empty();
      });
  if (std::optional<Values> after = of_tensors ? rolled_up(c, variables) : std::nullopt)
    return *after;
  Loop loop(c.b);
  const int64_t layers = layers_in(c.operation);
  for (;;) {
    const ValueId condition = condition_of(c, run(c, 0, variables));
    if (of_tensors && loop.should_repeat(condition))
      return repeated_turn(c, loop, condition, variables);
    std::vector<ValueId> kept;
    for (const Value& variable : variables) {
      if (variable.id != Value::kNone) kept.push_back(variable.id);
    }
    const double guess = 0;
    if (c.b.decide(condition, {&guess, 1}, std::move(kept)).get(0) == 0) return variables;
    const int64_t computed = c.b.computed_bytes();
    variables = run(c, 1, variables);
    if (of_tensors) continue;
    c.lowering.unrolled += std::max(layers, (c.b.computed_bytes() - computed) / kBytesPerLayer);
    require<UnsupportedError>(c.lowering.unrolled <= kMaxUnrolledLayers,
                              "the loop has not ended within the limit of {} layers",
                              kMaxUnrolledLayers);
  }
}

// A list is its items, and in `id` the zeros that stand for one never written, if their shape is
// known.
Value list_of(std::vector<ValueId> items, ValueId zeros) {
  Value list = zeros;
  list.items = std::make_shared<const std::vector<ValueId>>(std::move(items));
  return list;
}

const std::vector<ValueId>& items_of(Call& c) {
  require(c.value("ls").items != nullptr, "expected a list");
  return *c.value("ls").items;
}

Values make_list(Call& c) {
  const int64_t length = c.integer("init_length", 1);
  require(length >= 0 && length <= kMaxItems, "a list can't have {} items", length);
  const Variable& declared = c.operation.outputs.at(0);
  const ValueId zeros = declared.has_fixed_shape()
                            ? filled(c.b, {c.dtype(), declared.shape.value()}, 0)
                            : Value::kNone;
  return {list_of(std::vector<ValueId>(length, Value::kNone), zeros)};
}

Values write_items(Call& c, const Ints& indices, FunctionRef<ValueId(int64_t)> item) {
  std::vector<ValueId> items = items_of(c);
  ValueId zeros = c.value("ls").id;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    require(indices[i] >= 0 && indices[i] < kMaxItems, "a list has no item {}", indices[i]);
    items.resize(std::max<size_t>(items.size(), indices[i] + 1), Value::kNone);
    items[indices[i]] = item(i);
    if (zeros == Value::kNone) zeros = filled(c.b, c.b.type(items[indices[i]]), 0);
  }
  return {list_of(std::move(items), zeros)};
}

ValueId item_at(Call& c, int64_t index) {
  const std::vector<ValueId>& items = items_of(c);
  require(index >= 0 && index < std::ssize(items), "a list of {} items has no item {}",
          items.size(), index);
  const ValueId item = items[index] != Value::kNone ? items[index] : c.value("ls").id;
  require(item != Value::kNone, "item {} is read before any is written", index);
  return item;
}

ValueId list_gather(Call& c) {
  std::vector<ValueId> picked;
  for (const int64_t index : c.ints("indices", {}, 0)) picked.push_back(item_at(c, index));
  if (!picked.empty()) return stack(c.b, picked, 0);
  require(c.value("ls").id != Value::kNone, "the list's items have no known shape");
  return slice(c.b, expand_dims(c.b, c.value("ls").id, {0}), 0, 0, 0);
}

Values list_scatter(Call& c) {
  return write_items(c, c.ints("indices", {}, 0), [&](int64_t i) {
    return squeeze(c.b, slice(c.b, c.tensor("value"), 0, i, i + 1), {0});
  });
}

Value& state_of(Call& c) {
  const auto found = c.lowering.states.find(c.value("input").state);
  require(found != c.lowering.states.end(), "expected a state");
  return found->second;
}

Values write_state(Call& c) {
  Value& state = state_of(c);
  require(c.shape("data") == c.b.shape(state.id), "can't write the shape {} to a state of shape {}",
          c.shape("data"), c.b.shape(state.id));
  state = c.value("data").read_as ? c.value("data") : Value(c.tensor("data"));
  return {};
}

Values classify(Call& c) {
  c.lowering.scores = c.tensor("probabilities");
  return Values(2);
}

Parameter parameter_of(Call& c, std::string_view name) {
  const LiteralPointer& literal = c.value(name).literal;
  require(literal && literal->element != nullptr, "the parameter '{}' is no constant", name);
  if (literal->is_text()) return literal->strings.empty() ? std::string() : literal->strings[0];
  if (literal->element->dtype == DType::boolean) return c.flag(name);
  return is_integer(literal->element->dtype) ? Parameter(c.integer(name))
                                             : Parameter(c.number(name));
}

Values custom_layer(Call& c) {
  const auto names = [&](std::string_view attribute) {
    const auto found = c.operation.attributes.find(attribute);
    return found == c.operation.attributes.end() ? std::vector<std::string>()
                                                 : found->second->strings;
  };
  custom::Use use;
  require(names("class_name").size() == 1, "it names no class");
  use.layer = {
      c.operation.name, names("class_name")[0], {}, static_cast<int>(c.operation.outputs.size())};
  for (const std::string& name : names("input_order")) {
    if (!c.has(name)) continue;
    for (const ValueId input : c.tensors(name)) use.inputs.push_back(input);
  }
  for (const std::string& name : names("weights")) use.weights.push_back(c.tensor(name));
  for (const std::string& name : names("parameters")) {
    if (c.has(name)) use.layer.parameters[name] = parameter_of(c, name);
  }
  for (const Variable& output : c.operation.outputs) {
    use.outputs.push_back({output.element != nullptr ? output.element->dtype : DType::float32,
                           output.has_fixed_shape() ? output.shape : std::nullopt});
  }
  const std::vector<ValueId> results = custom::lower(c.b, use, &c.lowering.custom_layers);
  return {results.begin(), results.end()};
}

}  // namespace

std::vector<Rule> control_rules() {
  return {
      {"classify", classify},
      {"cond", cond},
      {"const", [](Call& c) { return c.values("val"); }},
      {"custom_layer", custom_layer},
      {"identity", [](Call& c) { return c.values("x"); }},
      {"while_loop", while_loop},

      {"list_gather", list_gather},
      {"list_length",
       [](Call& c) { return c.b.scalar(static_cast<double>(items_of(c).size()), DType::int32); }},
      {"list_read", [](Call& c) { return item_at(c, c.integer("index", {}, 0)); }},
      {"list_scatter", list_scatter},
      {"list_write",
       [](Call& c) {
         return write_items(c, {c.integer("index", {}, 0)},
                            [&](int64_t) { return c.tensor("value"); });
       }},
      {"make_list", make_list},

      {"read_state", [](Call& c) { return Values{state_of(c)}; }},
      {"write_state", write_state},
  };
}

}  // namespace pippin::coreml::program
