#include "coreml/custom_model.h"

#include "base/fail.h"
#include "coreml/description.h"
#include "coreml/problems.h"
#include "custom/lower.h"

namespace pippin::coreml {
namespace {

Parameter read_parameter(const Field& value) {
  switch (value.number()) {
    case 10:
      return value.float64();
    case 30:
    case 40:
      return value.integer();
    case 50:
      return value.integer() != 0;
    default:
      return std::string(value.text());
  }
}

DType dtype_of(const FeatureDescription& feature) {
  require<UnsupportedError>(feature.kind <= FeatureKind::real,
                            "custom code takes and gives arrays, pictures and numbers, unlike '{}'",
                            feature.name);
  const bool integers = feature.kind == FeatureKind::int64 ||
                        (feature.kind == FeatureKind::array && is_integer(feature.dtype));
  return integers ? DType::int32 : DType::float32;
}

Shape tensor_shape(const FeatureDescription& feature, const Shape& shape) {
  if (feature.kind != FeatureKind::image) return shape;
  return {1, channels_of(feature.color), shape[0], shape[1]};
}

void lower(graph::Builder& b, custom::Use use, const graph::Stage& stage,
           const std::vector<Shape>& shapes, const CustomLayers& code) {
  for (size_t i = 0; i < stage.inputs.size(); ++i) {
    const FeatureDescription& input = stage.inputs[i];
    use.inputs.push_back(b.input(input.name, {dtype_of(input), tensor_shape(input, shapes[i])},
                                 input.kind == FeatureKind::image));
  }
  for (const FeatureDescription& output : stage.outputs) {
    custom::DeclaredOutput& declared =
        use.outputs.emplace_back(custom::DeclaredOutput{dtype_of(output)});
    if (output.kind > FeatureKind::image) declared.shape = Shape{1};
    if (output.shape && output.ranges.empty() && output.shapes.empty()) {
      declared.shape = tensor_shape(output, *output.shape);
    }
  }
  b.begin_layer(stage.name);
  const auto values = custom::lower(b, use, &code);
  for (size_t i = 0; i < values.size(); ++i) {
    b.output(stage.outputs[i].name, values[i], stage.outputs[i].kind == FeatureKind::image);
  }
}

}  // namespace

LayerInfo read_custom_info(const Message& message, std::string_view name, size_t outputs) {
  LayerInfo info{.name = std::string(name),
                 .class_name = std::string(message.text(10)),
                 .output_count = static_cast<int>(outputs)};
  for (const auto& [key, entry] : message.map(30)) {
    if (const auto value = entry.one_of(10, 60)) {
      info.parameters[std::string(key)] = read_parameter(*value);
    }
  }
  return info;
}

graph::Network read_custom_model(const Message& message, const graph::Stage& stage,
                                 const Options& options) {
  const custom::Use use{read_custom_info(message, stage.name, stage.outputs.size())};
  return {.lower = [use, stage, code = options.custom_layers](const graph::Specialization& given) {
    graph::Builder b;
    Problems problems;
    problems.attempt(stage.name, "customModel", [&] { lower(b, use, stage, given.shapes, code); });
    problems.raise();
    return std::move(b).finish();
  }};
}

}  // namespace pippin::coreml
