#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "commands.h"
#include "pippin/devices.h"
#include "pippin/model.h"
#include "pippin/text.h"
#include "terminal.h"

namespace pippin::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', true, Json::error_handler_t::replace));
}

template <class... Args>
void print_line(fmt::format_string<Args...> format, Args&&... args) {
  fmt::print("{}\n", printable(fmt::format(format, std::forward<Args>(args)...)));
}

Json json_of(const std::vector<FeatureDescription>& features) {
  Json list = Json::array();
  for (const FeatureDescription& feature : features) {
    list.push_back(
        {{"name", feature.name},
         {"type", describe(feature)},
         {"shape",
          feature.shape ? Json(std::vector(feature.shape->begin(), feature.shape->end())) : Json()},
         {"optional", feature.optional},
         {"summary", feature.summary}});
  }
  return list;
}

Json json_of(const Inspection& inspection) {
  const ModelDescription& model = inspection.description;
  Json layers = Json::array();
  for (const LayerDescription& layer : model.layers) {
    layers.push_back({{"name", layer.name},
                      {"kind", layer.kind},
                      {"inputs", layer.inputs},
                      {"outputs", layer.outputs}});
  }
  return {{"kind", model.kind},
          {"specification_version", model.specification_version},
          {"metadata", model.metadata},
          {"functions", model.functions},
          {"inputs", json_of(model.inputs)},
          {"outputs", json_of(model.outputs)},
          {"states", json_of(model.states)},
          {"layers", layers},
          {"problems", inspection.problems}};
}

void print_features(std::string_view title, const std::vector<FeatureDescription>& features) {
  if (features.empty()) return;
  fmt::print("\n{}\n", title);
  for (const FeatureDescription& feature : features) {
    print_line("  {}: {}{}{}", feature.name, describe(feature),
               feature.optional ? ", optional" : "",
               feature.summary.empty() ? "" : " - " + feature.summary);
  }
}

void print_layers(const std::vector<LayerDescription>& layers, bool each) {
  fmt::print("\n{} layer{}\n", layers.size(), layers.size() == 1 ? "" : "s");
  std::map<std::string_view, int> kinds;
  for (const LayerDescription& layer : layers) {
    ++kinds[layer.kind];
    if (each)
      print_line("  {} ({}): {} -> {}", layer.name, layer.kind, fmt::join(layer.inputs, ", "),
                 fmt::join(layer.outputs, ", "));
  }
  if (each) return;
  for (const auto& [kind, count] : kinds) print_line("  {:5}  {}", count, kind);
}

}  // namespace

int inspect(const Arguments& arguments) {
  const Inspection inspection = pippin::inspect(arguments.model, arguments.options);
  if (arguments.json) return print_json(json_of(inspection)), 0;

  const ModelDescription& model = inspection.description;
  print_line("{}: {}, specification version {}", arguments.model, model.kind,
             model.specification_version);
  for (const auto& [key, value] : model.metadata) print_line("  {}: {:.200}", key, value);
  if (!model.functions.empty()) print_line("  functions: {}", fmt::join(model.functions, ", "));
  print_features("inputs", model.inputs);
  print_features("outputs", model.outputs);
  print_features("states", model.states);
  print_layers(model.layers, arguments.all_layers);
  fmt::print("\n{}\n", inspection.problems.empty() ? "pippin can run it." : "It can't run:");
  for (const std::string& problem : inspection.problems) fmt::print("{}", printable_lines(problem));
  return 0;
}

int devices(const Arguments& arguments) {
  Json list = {{{"id", "cpu"}, {"usable", true}}};
  if (!arguments.json) fmt::print("{:10}  always usable\n", "cpu");
  for (const DeviceDescription& device : pippin::devices()) {
    list.push_back({{"id", device.id},
                    {"usable", device.problem.empty()},
                    {"name", device.name},
                    {"is_gpu", device.is_gpu},
                    {"memory_bytes", device.memory_bytes},
                    {"problem", device.problem}});
    if (arguments.json) continue;
    if (device.problem.empty()) {
      print_line("{:10}  {}, {}{}", device.id, device.name, format_bytes(device.memory_bytes),
                 device.is_gpu ? "" : "; no GPU, so used only when --gpu names it");
    } else {
      print_line("{:10}  {}unusable: {}", device.id, device.name.empty() ? "" : device.name + ", ",
                 device.problem);
    }
  }
  if (arguments.json) print_json(list);
  return 0;
}

}  // namespace pippin::cli
