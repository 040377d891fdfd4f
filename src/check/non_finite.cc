#include "check/non_finite.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/evaluate.h"
#include "ops/pointwise.h"

namespace pippin::checking {
namespace {

Spots nans_in(const Tensor& tensor) {
  return spots_where(tensor, [&](int64_t i) { return std::isnan(tensor.get(i)); });
}

Spots infinities_in(const Tensor& tensor) {
  return spots_where(tensor, [&](int64_t i) { return std::isinf(tensor.get(i)); });
}

bool has_constant_with(const LayerRun& layer, Spots (*find)(const Tensor&)) {
  return std::ranges::any_of(layer.part.graph.values, [&](const graph::Value& value) {
    return value.constant && find(value.constant->read());
  });
}

const char* cause_for(ops::Function function, bool nan) {
  switch (function) {
    using enum ops::Function;
    case log:
      return nan ? "It takes the logarithm of a negative number."
                 : "It takes the logarithm of zero; add an epsilon.";
    case sqrt:
    case rsqrt:
      return nan ? "It takes the root of a negative number."
                 : "It divides by the root of zero; add an epsilon.";
    case div:
    case floor_div:
    case mod:
      return "It divides by zero; add an epsilon.";
    case pow:
      return nan ? "It raises a negative number to a fractional power."
                 : "A power overflows, or zero has a negative one.";
    case exp:
    case sinh:
    case cosh:
      return "An exponential overflows; clamp its input or subtract the maximum first.";
    case asin:
    case acos:
    case acosh:
    case atanh:
      return "Its input is outside the function's domain; clamp it.";
    default:
      return nullptr;
  }
}

/// From the first function of the layer whose result is not finite.
std::string likely_cause(const LayerRun& layer, bool nan) {
  Graph start = layer.part.graph;
  start.nodes.clear();
  for (const graph::Node& node : layer.part.graph.nodes) {
    start.nodes.push_back(node);
    const auto* pointwise = node.as<ops::Pointwise>();
    if (!pointwise) continue;
    start.outputs = {{"", node.outputs.front()}};
    const Tensor result = graph::evaluate(start, layer.inputs).front();
    if (!nans_in(result) && !infinities_in(result)) continue;
    if (const char* cause = cause_for(pointwise->terms.back().function, bool(nans_in(result))))
      return cause;
    break;
  }
  return nan ? "Look for 0 / 0, inf - inf or 0 * inf in it."
             : "Its values outgrow float32, or it divides by zero.";
}

}  // namespace

NonFiniteWatch::NonFiniteWatch(const Graph& graph, std::span<const Tensor> inputs) : graph_(graph) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Spots nans = nans_in(inputs[i]);
    if (!nans) continue;
    const Evidence evidence{Fault::nan, "this input holds NaN",
                            "It comes from the caller, not from the model.", nans, &inputs[i]};
    trail_.mark(graph.inputs[i].value,
                trail_.begin(make_finding(graph.inputs[i].name, "cpu", evidence)));
  }
}

void NonFiniteWatch::observe(const LayerRun& layer) {
  const std::optional<size_t> inherited = trail_.origin_of(layer.part.inputs);
  const bool reads_nan = inherited && std::ranges::any_of(layer.inputs, [](const Tensor& input) {
                           return bool(nans_in(input));
                         });
  std::optional<size_t> origin = inherited;
  for (size_t i = 0; i < layer.outputs.size(); ++i) {
    const Tensor& output = layer.outputs[i];
    // An index or a label that was made from NaN looks sound, and is not.
    if (reads_nan && output.holds_integers()) trail_.does_harm(*inherited);
    const bool nan = bool(nans_in(output));
    if (!nan && !infinities_in(output)) continue;
    if (inherited && nan && !reads_nan && trail_.finding(*inherited).message.ends_with('.')) {
      trail_.finding(*inherited).message +=
          fmt::format(" It turns into NaN in layer '{}'", layer.name);
    }
    if (!origin) origin = birth(layer, output);
    if (origin) trail_.mark(layer.part.outputs[i], *origin);
  }
}

std::optional<size_t> NonFiniteWatch::birth(const LayerRun& layer, const Tensor& output) {
  const bool given_infinity = has_constant_with(layer, infinities_in) ||
                              std::ranges::any_of(layer.inputs, [](const Tensor& input) {
                                return bool(infinities_in(input));
                              });
  const Spots nans = nans_in(output);
  if (!nans && given_infinity) return std::nullopt;

  std::string cause;
  if (has_constant_with(layer, nans_in)) {
    cause = "Its weights hold NaN.";
  } else if (given_infinity) {
    cause =
        "It meets an infinity, as when a mask hides a whole row or is multiplied by zero; mask "
        "with a large finite number.";
  } else {
    cause = likely_cause(layer, bool(nans));
  }
  const Evidence evidence{nans ? Fault::nan : Fault::infinity,
                          nans ? "NaN is born" : "an infinity is born", cause,
                          nans ? nans : infinities_in(output), &output};
  return trail_.begin(make_finding(layer.name, "cpu", evidence));
}

void NonFiniteWatch::finish(Report& report) {
  trail_.finish(graph_, "harmless, since it reaches no output: the NaN or infinity born in",
                report);
}

}  // namespace pippin::checking
