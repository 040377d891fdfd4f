#include "coreml/program/call.h"

#include <cctype>
#include <cmath>
#include "coreml/program/patch.h"

namespace pippin::coreml::program {
namespace {

// coremltools casts the integers of these operations to 16 bits without knowing that they fit. A
// token's number often doesn't, and the source model never wrapped it.
bool reads_unwrapped(std::string_view type) {
  return type.starts_with("gather") || type == "squeeze" || type == "topk";
}

}  // namespace

const std::vector<RuleGroup>& rule_groups() {
  static const std::vector<RuleGroup> groups{{"elementwise", elementwise_rules()},
                                             {"layers and reductions", layer_rules()},
                                             {"recurrent", recurrent_rules()},
                                             {"layout and sources", layout_rules()},
                                             {"slicing", slicing_rules()},
                                             {"indexing", indexing_rules()},
                                             {"resizing", resizing_rules()},
                                             {"compressed weights", compression_rules()},
                                             {"control, lists and state", control_rules()}};
  return groups;
}

const Rule* find_rule(std::string_view type) {
  static const auto table = [] {
    std::unordered_map<std::string_view, Rule> rules;
    for (const RuleGroup& group : rule_groups()) {
      for (const Rule& rule : group.rules) rules.emplace(rule.type, rule);
    }
    return rules;
  }();
  const auto found = table.find(type);
  return found == table.end() ? nullptr : &found->second;
}

Lowering Lowering::continued_on(graph::Builder& copy) const {
  Lowering other(copy, version, custom_layers);
  other.scopes_ = scopes_;
  other.constants_ = constants_;
  return other;
}

std::vector<std::optional<Value>> Lowering::run(const Block& block, std::vector<Value> arguments) {
  require(arguments.size() == block.inputs.size(), "a block takes {} values, got {}",
          block.inputs.size(), arguments.size());
  scopes_.emplace_back();
  for (size_t i = 0; i < arguments.size(); ++i)
    scopes_.back()[block.inputs[i].name] = std::move(arguments[i]);
  for (const Operation& operation : block.operations) {
    problems.attempt(operation.name, operation.type, [&] {
      try {
        lower(operation);
      } catch (const Call::Skipped&) {
        return;
      } catch (const UnsupportedError&) {
        throw;
      } catch (const ModelError&) {
        if (!b.has_guessed()) throw;
        stopped = true;
      }
    });
  }
  std::vector<std::optional<Value>> results;
  for (const std::string& name : block.outputs) {
    const Value* value = find(name);
    results.push_back(value == nullptr ? std::nullopt : std::optional(*value));
  }
  scopes_.pop_back();
  return results;
}

void Lowering::lower(const Operation& operation) {
  const Rule* rule = find_rule(operation.type);
  if (rule == nullptr) throw Call::Skipped{};  // Named already, wherever it is nested.
  require(!operation.outputs.empty() || operation.type == "write_state", "it has no outputs");
  Call call(*this, operation);
  b.begin_layer(operation.name);
  const ops::Axes padded = bucket ? bucket->prepare(call) : ops::Axes();
  Values results = rule->one != nullptr ? Values{rule->one(call)} : rule->many(call);
  require(results.size() >= operation.outputs.size(), "it has {} outputs, but {} are declared",
          results.size(), operation.outputs.size());
  b.begin_layer(operation.name);
  for (size_t i = 0; i < operation.outputs.size(); ++i) {
    const Variable& declared = operation.outputs[i];
    Value& result = results[i];
    result.padded |= padded;
    if (result.id != Value::kNone && !result.items && declared.element != nullptr) {
      if (result.read_as) {
        result.read_as = declared.element->dtype;
      } else {
        result.id = ops::cast(b, result.id, declared.element->dtype);
      }
      if (b.graph().values[result.id].name.empty()) b.set_name(result.id, declared.name);
    }
    scopes_.back()[declared.name] = std::move(result);
  }
}

const Value* Lowering::find(const std::string& name) const {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return &found->second;
  }
  return nullptr;
}

ValueId Lowering::tensor(const Value& value) {
  if (value.literal) {
    const auto found = constants_.find(value.literal.get());
    if (found != constants_.end()) return found->second;
    return constants_[value.literal.get()] = b.constant(to_constant(value.literal));
  }
  require(value.id != Value::kNone && !value.items, "expected a tensor, got a list or a state");
  return apply_patches(b, value);
}

Call::Call(Lowering& lowering, const Operation& operation)
    : lowering(lowering), b(lowering.b), operation(operation) {
  const auto constant = [](const LiteralPointer& literal) {
    Value value;
    value.literal = literal;
    return value;
  };
  // Older compressed weights have their arguments as attributes.
  for (const auto& [name, literal] : operation.attributes) arguments[name] = {constant(literal)};
  for (const auto& [name, bindings] : operation.inputs) {
    Values values;
    for (const Binding& binding : bindings) {
      const Value* value = lowering.find(binding.name);
      if (!binding.literal && value == nullptr) throw Skipped{};
      values.push_back(binding.literal ? constant(binding.literal) : *value);
      if (const auto wide = values.back().unwrapped; wide && reads_unwrapped(operation.type))
        values.back().id = *wide;
    }
    if (!values.empty()) arguments[name] = std::move(values);
  }
}

Values& Call::values(std::string_view name) {
  const auto found = arguments.find(name);
  require(found != arguments.end(), "the argument '{}' is missing", name);
  return found->second;
}

std::optional<ValueId> Call::optional_tensor(std::string_view name) {
  return has(name) ? std::optional(tensor(name)) : std::nullopt;
}

std::vector<ValueId> Call::tensors(std::string_view name) {
  std::vector<ValueId> result;
  for (const Value& each : values(name)) result.push_back(lowering.tensor(each));
  return result;
}

Shape Call::shape(std::string_view name) {
  const Value& argument = value(name);
  if (argument.literal) return argument.literal->shape;
  return b.shape(argument.read_as ? argument.id : tensor(name));
}

std::vector<double> Call::numbers(std::string_view name, double guess) {
  constexpr int64_t kMostNumbers = int64_t{1} << 20;
  std::vector<double> result;
  for (const Value& each : values(name)) {
    const ValueId id = lowering.tensor(each);
    require(b.shape(id).elements() <= kMostNumbers, "'{}' has the shape {}", name, b.shape(id));
    if (lowering.bucket && !b.is_constant(id)) {
      const Bucket::Samples samples = lowering.bucket->sample(b, id);
      fit_if(may_vary || std::ranges::count(samples, samples[0]) == std::ssize(samples));
      result.insert(result.end(), samples[0].begin(), samples[0].end());
      continue;
    }
    const graph::Tensor known = b.decide(id, {&guess, 1});
    for (int64_t i = 0; i < known.size(); ++i) result.push_back(known.get(i));
  }
  return result;
}

Ints Call::ints(std::string_view name, const std::optional<Ints>& otherwise, double guess) {
  if (otherwise && !has(name)) return *otherwise;
  Ints result;
  for (const double each : numbers(name, guess)) {
    require(std::abs(each) <= 0x1p32, "'{}' is {}", name, each);
    result.push_back(static_cast<int64_t>(each));
  }
  return result;
}

double Call::number(std::string_view name, std::optional<double> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  const std::vector<double> all = numbers(name);
  require(all.size() == 1, "'{}' should be one number, but has {}", name, all.size());
  return all[0];
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise, double guess) {
  if (otherwise && !has(name)) return *otherwise;
  const Ints all = ints(name, {}, guess);
  require(all.size() == 1, "'{}' should be one number, but has {}", name, all.size());
  return all[0];
}

ops::Operand Call::operand(std::string_view name, std::optional<double> otherwise) {
  if (otherwise && !has(name)) return *otherwise;
  const ValueId id = tensor(name);
  if (b.is_constant(id) && b.shape(id).rank() == 0) return number(name);
  return id;
}

Shape Call::sizes(std::string_view name) {
  const Ints all = ints(name);
  require(all.size() <= kMaxRank, "'{}' has {} axes; at most {} are supported", name, all.size(),
          kMaxRank);
  return Shape(all);
}

std::string Call::text(std::string_view name, std::string_view otherwise) {
  if (!otherwise.empty() && !has(name)) return std::string(otherwise);
  const LiteralPointer& literal = value(name).literal;
  require(literal && literal->strings.size() == 1, "'{}' should be a string", name);
  std::string result = literal->strings[0];
  for (char& letter : result)
    letter = static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  return result;
}

int Call::choice(std::string_view name, std::initializer_list<std::string_view> options,
                 int otherwise) {
  if (!has(name)) return otherwise;
  const std::string given = text(name);
  const auto* found = std::ranges::find(options, given);
  require<UnsupportedError>(found != options.end(), "'{}' is '{}'; expected one of {}", name, given,
                            fmt::join(options, ", "));
  return static_cast<int>(found - options.begin());
}

DType Call::dtype() const {
  require<UnsupportedError>(!operation.outputs.empty() && operation.outputs[0].element != nullptr,
                            "its output has no type that pippin knows");
  return operation.outputs[0].element->dtype;
}

}  // namespace pippin::coreml::program
