#include "custom/lower.h"

#include <fmt/ranges.h>

#include "base/fail.h"
#include "custom/expression.h"
#include "custom/op.h"

namespace pippin::custom {
namespace {

using graph::Builder;
using graph::ValueId;

[[noreturn]] void refuse_missing(const Use& use, const CustomLayers* layers) {
  std::vector<std::string> details;
  for (const auto& [name, value] : use.layer.parameters) {
    const auto text = std::visit([](const auto& held) { return fmt::to_string(held); }, value);
    details.push_back(fmt::format("{} = {}", name, text));
  }
  if (details.empty()) details.emplace_back("no parameters");
  if (!use.weights.empty()) details.push_back(fmt::format("{} weights", use.weights.size()));
  std::string given;
  for (const auto& entry : layers ? *layers : CustomLayers{}) {
    given += fmt::format("{} '{}'", given.empty() ? "; code was given for" : ",", entry.first);
  }
  fail<UnsupportedError>(
      "no code for the custom layer class '{0}' ({1}){2}. Pass custom_layers={{\"{0}\": ...}} to "
      "load, or --expression '{0}=FORMULA' or --plugin LIBRARY.so to the pippin command",
      use.layer.class_name, fmt::join(details, ", "), given);
}

/// Formats store a weight as a flat list. One with a value per channel is lined up with them.
ValueId aligned_weight(Builder& b, ValueId weight, const Shape& shape) {
  const Shape own = b.shape(weight);
  if (own.rank() != 1) return weight;
  if (shape.rank() >= 3 && own[0] == shape[shape.rank() - 3]) {
    return ops::along_axis(b, weight, -3, shape.rank());
  }
  return own[0] == shape.elements() ? ops::reshape(b, weight, shape) : weight;
}

ValueId lower_expression(Builder& b, const Use& use, const CustomLayer& code) {
  const std::string& name = use.layer.class_name;
  require(!code.cpu && !code.gpu && code.gpu_body.empty() && !code.shapes,
          "{} was given both an expression and functions; give one or the other", name);
  require(use.outputs.size() == 1, "an expression has one output, but this {} has {}", name,
          use.outputs.size());
  Variables variables;
  for (const auto& [parameter, value] : use.layer.parameters) {
    if (std::holds_alternative<std::string>(value)) continue;
    variables.emplace(parameter, use.layer.number(parameter));
  }
  const Shape shape = b.shape(use.inputs.front());
  variables.emplace("x", use.inputs.front());
  for (size_t i = 0; i < use.inputs.size(); ++i) {
    variables.emplace(fmt::format("x{}", i), use.inputs[i]);
  }
  for (size_t i = 0; i < use.weights.size(); ++i) {
    variables.emplace(fmt::format("w{}", i), aligned_weight(b, use.weights[i], shape));
  }
  const DeclaredOutput& output = use.outputs.front();
  ValueId result = build_expression(b, code.expression, variables);
  if (output.shape || b.shape(result).rank() == 0) {
    result = ops::broadcast_to(b, result, output.shape.value_or(shape));
  }
  return ops::cast(b, result, output.dtype);
}

std::vector<Type> result_types(const Builder& b, const Use& use, const Custom& op,
                               std::span<const ValueId> inputs) {
  std::vector<Type> types;
  for (const DeclaredOutput& output : use.outputs) {
    types.push_back({output.dtype, output.shape.value_or(b.shape(inputs.front()))});
  }
  if (!op.code.shapes) return types;

  std::vector<Shape> input_shapes;
  for (const ValueId input : inputs) input_shapes.push_back(b.shape(input));
  const std::vector<Shape> shapes = op.code.shapes(input_shapes, op.layer);
  require(shapes.size() == types.size(), "the shape rule of {} gave {} shapes for {} outputs",
          use.layer.class_name, shapes.size(), types.size());
  for (size_t i = 0; i < types.size(); ++i) {
    const std::optional<Shape>& declared = use.outputs[i].shape;
    require(!declared || *declared == shapes[i],
            "the shape rule of {} gave {} for output {}, which the model declares as {}",
            use.layer.class_name, shapes[i], i, types[i].shape);
    types[i].shape = shapes[i];
  }
  return types;
}

}  // namespace

std::vector<ValueId> lower(Builder& b, const Use& use, const CustomLayers* layers) {
  const std::string& name = use.layer.class_name;
  if (!layers || !layers->contains(name)) refuse_missing(use, layers);
  require(!use.inputs.empty() && !use.outputs.empty(),
          "a custom layer needs an input and an output");
  const CustomLayer& code = layers->at(name);
  if (!code.expression.empty()) return {lower_expression(b, use, code)};
  require(bool(code.cpu),
          "{} needs an expression or a CPU function; GPU code is checked against the latter", name);
  require(!code.pointwise || !code.halo, "{} can't both be pointwise and have a halo", name);

  std::vector<ValueId> inputs = use.inputs;
  inputs.insert(inputs.end(), use.weights.begin(), use.weights.end());
  auto op = std::make_shared<Custom>();
  op->code = code;
  op->layer = use.layer;
  op->layer.output_count = static_cast<int>(use.outputs.size());
  op->data_inputs = static_cast<int>(use.inputs.size());
  op->results = result_types(b, use, *op, inputs);
  return b.add_node(std::move(op), std::move(inputs));
}

}  // namespace pippin::custom
