#include "convert.h"
#include "pippin/text.h"

namespace pippin::python {
namespace {

using namespace nb::literals;

nb::object type_named(const char* name) {
  return nb::module_::import_("pippin.description").attr(name);
}

template <class Items, class Convert>
nb::tuple tuple_of(const Items& items, const Convert& convert) {
  nb::list list;
  for (const auto& item : items) list.append(convert(item));
  return nb::tuple(list);
}

nb::object shape_to_python(const Shape& shape) {
  return tuple_of(shape, [](int64_t size) { return size; });
}

nb::object range_to_python(const SizeRange& range) {
  return nb::make_tuple(range.min, range.max ? nb::cast(*range.max) : nb::none());
}

nb::object feature_to_python(const FeatureDescription& feature) {
  constexpr std::array kKinds{"array",  "image",      "int64",   "double",
                              "string", "dictionary", "sequence"};
  constexpr std::array kColors{"gray", "gray_float16", "rgb", "bgr"};
  const auto only_if = [](bool applies, std::string_view text) -> nb::object {
    if (!applies) return nb::none();
    return to_str(text);
  };
  return type_named("FeatureDescription")(
      "name"_a = to_str(feature.name), "kind"_a = kKinds.at(size_t(feature.kind)),
      "type"_a = to_str(describe(feature)), "summary"_a = to_str(feature.summary),
      "optional"_a = feature.optional,
      "dtype"_a = only_if(feature.kind == FeatureKind::array, to_string(feature.dtype)),
      "color"_a = only_if(feature.kind == FeatureKind::image, kColors.at(size_t(feature.color))),
      "shape"_a = feature.shape ? shape_to_python(*feature.shape) : nb::none(),
      "shapes"_a = tuple_of(feature.shapes, shape_to_python),
      "ranges"_a = tuple_of(feature.ranges, range_to_python));
}

}  // namespace

nb::object to_python(const ModelDescription& description) {
  nb::dict metadata;
  for (const auto& [key, value] : description.metadata) metadata[to_str(key)] = to_str(value);
  const nb::object layer_type = type_named("LayerDescription");
  const auto layer_to_python = [&](const LayerDescription& layer) {
    return layer_type(to_str(layer.name), to_str(layer.kind), tuple_of(layer.inputs, to_str),
                      tuple_of(layer.outputs, to_str));
  };
  return type_named("ModelDescription")(
      "kind"_a = to_str(description.kind),
      "specification_version"_a = description.specification_version, "metadata"_a = metadata,
      "inputs"_a = tuple_of(description.inputs, feature_to_python),
      "outputs"_a = tuple_of(description.outputs, feature_to_python),
      "states"_a = tuple_of(description.states, feature_to_python),
      "functions"_a = tuple_of(description.functions, to_str),
      "label_output"_a = to_str(description.label_output),
      "probability_output"_a = to_str(description.probability_output),
      "layers"_a = tuple_of(description.layers, layer_to_python));
}

nb::object to_python(const Plan& plan) {
  return nb::module_::import_("pippin.plan")
      .attr("Plan")
      .attr("parse")(to_str(plan.to_json()), to_str(plan.to_string()));
}

}  // namespace pippin::python
