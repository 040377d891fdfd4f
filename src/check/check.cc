#include "pippin/check.h"

#include <cstdlib>

#include "base/fail.h"
#include "check/expectation.h"
#include "check/graph_check.h"
#include "check/intercept.h"
#include "pippin/devices.h"
#include "runtime/checks.h"
#include "runtime/loaded_model.h"

namespace pippin {
namespace {

constexpr std::string_view kCpu = "cpu";

/// The CPU, and the GPU that is named or else each usable one.
std::vector<std::string> devices_to_try(const Options& options, Report& report) {
  std::vector<std::string> names;
  if (options.compute_units != ComputeUnits::gpu) names.emplace_back(kCpu);
  if (options.compute_units == ComputeUnits::cpu) return names;
  const char* variable = std::getenv("PIPPIN_GPU");
  const std::string named = options.gpu.empty() && variable ? variable : options.gpu;
  std::string problems;
  const size_t without_gpus = names.size();
  for (const DeviceDescription& device : devices()) {
    const bool wanted =
        named.empty() ? device.is_gpu : device.id == named || device.id == named + ":0";
    if (wanted && device.problem.empty()) names.push_back(device.id);
    if (!device.problem.empty()) problems += fmt::format("; {}: {}", device.id, device.problem);
  }
  if (names.size() > without_gpus) return names;
  require<DeviceError>(named.empty() && !names.empty(), "no usable GPU {}{}", named, problems);
  report.notes.push_back("no GPU was tried" + problems);
  return names;
}

bool declares_float16(const graph::Graph& graph) {
  return std::ranges::any_of(
      graph.values, [](const graph::Value& value) { return value.type.dtype == DType::float16; });
}

Report check_origin(const runtime::Origin& origin, const Features& given,
                    const CheckOptions& extras) {
  graph::Definition definition = origin.read();
  const ModelDescription model = definition.description;
  const Features inputs = with_seeded_inputs(model, given, extras.shapes, extras.seed);
  for (const auto& entry : extras.expected) runtime::index_of(model.outputs, entry.first, "output");

  Report report;
  report.devices = devices_to_try(origin.options, report);
  bool float16 = origin.options.precision == Precision::fast;
  const auto check_network = [&](const graph::Graph& graph, std::span<const graph::Tensor> read,
                                 Options options) {
    float16 = float16 || declares_float16(graph);
    options.memory_budget = origin.options.memory_budget;
    std::vector<checking::Target> targets;
    for (const std::string& device : report.devices) {
      Options& own = targets.emplace_back(checking::Target{device, options}).options;
      own.compute_units = device == kCpu ? ComputeUnits::cpu : ComputeUnits::gpu;
      if (device == kCpu) {
        own.pins.clear();
      } else {
        own.gpu = device;
      }
    }
    return checking::check_graph(graph, read, targets, report);
  };
  Features outputs =
      checking::predict_through(std::move(definition), origin.options, inputs, check_network);

  // A model with findings may not load or be safe to run, so the reference's outputs then serve.
  if (report.ok() && !extras.expected.empty()) {
    outputs = checking::predict_once(
        Model(std::make_shared<runtime::LoadedModel>(origin.read(), origin.options)), inputs);
  }
  for (const auto& [name, expected] : extras.expected) {
    const FeatureDescription& output =
        model.outputs[runtime::index_of(model.outputs, name, "output")];
    checking::compare_with_expected(output, outputs.at(name), expected, extras.tolerance, float16,
                                    report);
  }
  return report;
}

}  // namespace

Report check(const std::string& path, const Options& options, const Features& inputs,
             const CheckOptions& extras) {
  return check_origin(runtime::origin_of(path, options), inputs, extras);
}

Report Model::check(const Features& inputs, const CheckOptions& extras) const {
  return check_origin(model_->origin, inputs, extras);
}

}  // namespace pippin
