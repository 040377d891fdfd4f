#include "check/device_trial.h"

#include <fmt/ranges.h>

#include <cmath>
#include <random>

#include "custom/op.h"
#include "graph/evaluate.h"
#include "pippin/error.h"

namespace pippin::checking {
namespace {

/// As shares of a tensor's largest value, for a layer without and with sums. Winograd's transforms
/// cost a float32 convolution about two digits.
struct Tolerances {
  double plain;
  double summed;
  double rounding;  ///< Of one stored value.
};
constexpr Tolerances kFloat32 = {2e-5, 2e-4, 0x1p-21};
constexpr Tolerances kFloat16 = {2e-3, 5e-3, 0x1p-11};
constexpr Tolerances kFast = {1e-2, 2e-2, 0x1p-8};

/// The share of a discontinuous layer's elements that may fall on the other side of a jump.
constexpr double kNearTies = 2e-3;

/// With each float moved by up to `share` of itself.
std::vector<Tensor> shaken(std::span<const Tensor> tensors, double share) {
  std::minstd_rand random;
  std::uniform_real_distribution<double> factor(1 - share, 1 + share);
  std::vector<Tensor> results;
  for (const Tensor& tensor : tensors) {
    const Tensor& copy = results.emplace_back(copy_of(tensor));
    if (!is_float(tensor.type().dtype)) continue;
    for (float& value : copy.floats()) value = static_cast<float>(value * factor(random));
  }
  return results;
}

bool is_custom(const graph::Node& node) { return node.as<custom::Custom>() != nullptr; }

bool has_sums(const graph::Node& node) {
  const auto summing = {"conv",      "matmul",  "reduce", "pool",   "softmax",
                        "normalize", "moments", "scan",   "resize", "scatter"};
  return std::ranges::count(summing, node.op->name()) > 0;
}

}  // namespace

std::vector<Stretch> DeviceTrial::steps() const {
  const Graph& graph = outline_.graph();
  std::map<std::string, size_t> step_of;
  try {
    graph::WeightStore weights;
    const Plan plan = target_.compile(graph, options(), weights)->plan();
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      for (const std::string& layer : plan.steps[i].layers) step_of[layer] = i;
    }
  } catch (const MemoryError&) {
    throw;
  } catch (const Error&) {
    // The layer at fault fails again when it is tried alone, and is then named.
    for (const Stretch layer : outline_.layers()) step_of[outline_.name_of(layer)] = layer.begin;
  }

  std::vector<Stretch> steps;
  std::optional<size_t> current;
  bool may_join = false;
  for (const Stretch layer : outline_.layers()) {
    if (std::any_of(&graph.nodes[layer.begin], graph.nodes.data() + layer.end, is_custom)) {
      may_join = false;
      continue;
    }
    const auto step = step_of.find(outline_.name_of(layer));
    const bool alone = outline_.is_discontinuous(layer);
    if (may_join && !alone && (step == step_of.end() || step->second == current)) {
      steps.back().end = layer.end;
    } else {
      steps.push_back(layer);
    }
    if (step != step_of.end()) current = step->second;
    may_join = !alone;
  }
  return steps;
}

std::optional<Finding> DeviceTrial::compare(Stretch stretch, std::span<const Tensor> inputs,
                                            std::span<const Tensor> expected) const {
  const Graph part = outline_.extract(stretch).graph;
  const std::string layer = outline_.name_of(stretch);
  if (part.outputs.empty()) return std::nullopt;
  const bool half = options().compute_units == ComputeUnits::gpu && outline_.has_float16(stretch);
  const Tolerances tolerances = options().precision == Precision::fast ? kFast
                                : half                                 ? kFloat16
                                                                       : kFloat32;
  const auto sums = static_cast<double>(std::ranges::count_if(part.nodes, has_sums));
  const double tolerance = tolerances.plain + tolerances.summed * std::sqrt(sums);

  // What float16 can't hold is for the true float16 run to judge.
  const auto too_large = [](const Tensor& tensor) {
    return tensor.type().dtype == DType::float16 && peak_of(tensor) > 65504;
  };
  if (half && (std::ranges::any_of(inputs, too_large) || std::ranges::any_of(expected, too_large)))
    return std::nullopt;

  std::vector<Tensor> actual;
  try {
    actual = Compiled(part, target_).run(inputs);
  } catch (const Error& error) {
    return make_finding(layer, name(), {Fault::failure, "it can't run", error.what()});
  }
  const auto wrong_in = [&](size_t i, double slack) {
    const double allowed = is_float(expected[i].type().dtype)
                               ? tolerance * peak_of(expected[i]) + (half ? 0x1p-23 : 0x1p-126)
                               : 0;
    const Spots spots = differences(actual[i], expected[i], allowed + slack);
    const double ties =
        outline_.is_discontinuous(stretch)
            ? std::max(kNearTies, 8 * tolerances.rounding) * static_cast<double>(actual[i].size())
            : 0;
    return static_cast<double>(spots.count) > ties ? spots : Spots{};
  };
  for (size_t i = 0; i < actual.size(); ++i) {
    if (!wrong_in(i, 0)) continue;
    // No device can be more exact than the rounding of the inputs lets the reference be.
    const double slack =
        8 *
        largest_error(graph::evaluate(part, shaken(inputs, tolerances.rounding))[i], expected[i]);
    const Spots spots = wrong_in(i, std::isfinite(slack) ? slack : 0);
    if (!spots) continue;
    const bool spoiled = !std::isfinite(actual[i].get(spots.first));
    return make_finding(
        layer, name(),
        {Fault::mismatch, "the result differs from the reference",
         half && spoiled ? "A value inside the layer likely overflows float16: keep it in float32."
                         : "pippin's kernel or the device's driver is at fault: pin the layer to "
                           "another device, and report it.",
         spots, &actual[i], &expected[i]});
  }
  return std::nullopt;
}

std::vector<Finding> DeviceTrial::try_step(Stretch step, std::span<const Tensor> inputs,
                                           std::span<const Tensor> expected) const {
  const std::optional<Finding> fused = compare(step, inputs, expected);
  if (!fused) return {};

  std::map<ValueId, Tensor> values;
  std::ranges::transform(
      outline_.extract(step).inputs, inputs, std::inserter(values, values.end()),
      [](ValueId value, const Tensor& tensor) { return std::pair(value, tensor); });
  const auto gather = [&](const std::vector<ValueId>& ids) {
    std::vector<Tensor> tensors;
    for (const ValueId id : ids) tensors.push_back(values.at(id));
    return tensors;
  };
  const auto try_stretch = [&](Stretch stretch) {
    const Subgraph part = outline_.extract(stretch);
    return compare(stretch, gather(part.inputs), gather(part.outputs));
  };
  std::vector<Stretch> layers = outline_.layers();
  std::erase_if(layers,
                [&](Stretch layer) { return layer.begin < step.begin || layer.end > step.end; });
  if (layers.size() == 1) return {*fused};

  std::vector<Finding> findings;
  for (const Stretch layer : layers) {
    const Subgraph part = outline_.extract(layer);
    const std::vector<Tensor> outputs = graph::evaluate(part.graph, gather(part.inputs));
    for (size_t i = 0; i < outputs.size(); ++i) values[part.outputs[i]] = outputs[i];
    if (auto finding = try_stretch(layer)) findings.push_back(std::move(*finding));
  }
  if (!findings.empty()) return findings;

  const auto first_wrong =
      std::partition_point(layers.begin(), layers.end() - 1, [&](Stretch layer) {
        return !try_stretch({step.begin, layer.end});
      });
  Finding finding = try_stretch({step.begin, first_wrong->end}).value_or(*fused);
  finding.message +=
      fmt::format(" Alone it is right; it is wrong in one step with the layers from '{}' on.",
                  outline_.name_of(layers.front()));
  return {finding};
}

std::optional<Finding> DeviceTrial::try_repeat(std::span<const Tensor> inputs) const {
  const Graph& graph = outline_.graph();
  const Compiled whole(graph, target_);
  const std::vector<Tensor> first = whole.run(inputs);
  try {
    whole.run(shaken(inputs, 0.5));
  } catch (const InputError&) {
    // The model may refuse other data, which has then still passed through its buffers.
  }
  const std::vector<Tensor> again = whole.run(inputs);
  for (size_t i = 0; i < first.size(); ++i) {
    const Spots spots = differences(again[i], first[i], kFloat16.summed * peak_of(first[i]));
    if (static_cast<double>(spots.count) <=
        (first[i].holds_integers() ? kNearTies * static_cast<double>(first[i].size()) : 0))
      continue;
    return make_finding(
        graph.outputs[i].name, name(),
        {Fault::unsteady, "this output changes after a prediction of other data",
         "A layer keeps state, or reads memory that nothing wrote.", spots, &again[i], &first[i]});
  }
  return std::nullopt;
}

}  // namespace pippin::checking
