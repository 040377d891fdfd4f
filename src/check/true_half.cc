#include "check/true_half.h"

#include <fmt/format.h>

#include <cmath>

#include "graph/evaluate.h"

namespace pippin::checking {
namespace {

// As shares of a tensor's largest value. Sound float16 networks stay within a percent or two.
constexpr double kLost = 0.1;
constexpr double kStillLost = 0.02;

constexpr double kLargestHalf = 65504;
constexpr double kSmallestNormalHalf = 0x1p-14;

Tensor as_declared(const Tensor& tensor, const graph::Type& type) {
  return type.dtype == DType::float16 ? rounded_to_half(tensor) : tensor;
}

}  // namespace

TrueHalfRun::TrueHalfRun(const Outline& outline, std::span<const Tensor> inputs)
    : outline_(outline) {
  const Graph& graph = outline.graph();
  for (size_t i = 0; i < inputs.size(); ++i) {
    const ValueId value = graph.inputs[i].value;
    values_[value] = as_declared(inputs[i], graph.type(value));
  }
}

void TrueHalfRun::observe(const LayerRun& layer) {
  std::vector<Tensor> inputs;
  for (const ValueId value : layer.part.inputs) {
    inputs.push_back(values_.at(value));
    if (!outline_.outlives(value, layer.nodes)) values_.erase(value);
  }
  // A choice between near ties may flip in any precision, which is no fault of the layer.
  const auto flaw = trail_.origin_of(layer.part.inputs);
  const bool same_choice = !flaw && outline_.is_discontinuous(layer.nodes);
  const std::vector<Tensor> outputs =
      same_choice ? layer.outputs : graph::evaluate(layer.part.graph, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const ValueId value = layer.part.outputs[i];
    values_[value] = as_declared(outputs[i], outline_.graph().type(value));
    judge(layer, value, values_[value], layer.outputs[i]);
  }
}

void TrueHalfRun::judge(const LayerRun& layer, ValueId value, const Tensor& narrow,
                        const Tensor& exact) {
  const std::optional<size_t> inherited = trail_.origin_of(layer.part.inputs);
  const double peak = peak_of(exact);
  const Spots lost = differences(narrow, exact, (inherited ? kStillLost : kLost) * peak);
  if (!lost) return;
  if (inherited) return trail_.mark(value, *inherited);

  const char* advice =
      "Keep this layer in float32 (in coremltools, FP16ComputePrecision's op_selector)";
  Evidence evidence{
      Fault::float16_accuracy, "in true float16 the result is wrong", "", lost, &narrow, &exact};
  const Spots overflows = spots_where(
      exact, [&](int64_t i) { return std::isinf(narrow.get(i)) && std::isfinite(exact.get(i)); });
  if (overflows && peak > kLargestHalf) {
    evidence.fault = Fault::float16_overflow;
    evidence.what = "in true float16 the result overflows";
    evidence.spots = overflows;
    evidence.cause = fmt::format(
        "It reaches {:.4g}, and float16 ends at 65504. {}, or scale its input down.", peak, advice);
  } else if (peak < kSmallestNormalHalf) {
    evidence.cause =
        fmt::format("Its values, {:.3g} at most, are too small for float16. {}, or scale them up.",
                    peak, advice);
  } else {
    evidence.cause = fmt::format(
        "It magnifies the rounding of its inputs, as a difference of close numbers does. {}, with "
        "the layers that feed it.",
        advice);
  }
  trail_.mark(value, trail_.begin(make_finding(layer.name, "any float16 device", evidence)));
}

void TrueHalfRun::finish(Report& report) {
  trail_.finish(outline_.graph(), "harmless, since the outputs stay right: what float16 loses in",
                report);
}

}  // namespace pippin::checking
