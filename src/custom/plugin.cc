#include "pippin/plugin.h"

#include <dlfcn.h>

#include <array>

#include "base/fail.h"
#include "pippin/custom.h"

namespace pippin {
namespace {

using Views = CustomLayer::Views;

/// The arguments of one call, on the stack, since a prediction allocates nothing.
class Call {
 public:
  Call(Views inputs, Views outputs, const LayerInfo& layer) : layer_(layer) {
    require<UnsupportedError>(
        std::max({inputs.size(), outputs.size(), layer.parameters.size()}) <= kMost,
        "a plugin's layer may have {} inputs, outputs and parameters at most", kMost);
    std::ranges::transform(inputs, inputs_.begin(), to_tensor);
    std::ranges::transform(outputs, outputs_.begin(), to_tensor);
    std::ranges::transform(layer.parameters, parameters_.begin(), to_parameter);
    call_ = {layer.name.c_str(), inputs_.data(),     inputs.size(),           outputs_.data(),
             outputs.size(),     parameters_.data(), layer.parameters.size(), nullptr};
  }

  void run(pippin_plugin_function function, void* stream = nullptr) {
    call_.stream = stream;
    if (const char* error = function(&call_)) {
      fail<Error>("custom layer '{}' ({}): {}", layer_.name, layer_.class_name, error);
    }
  }

  std::vector<Shape> output_shapes() const {
    std::vector<Shape> shapes;
    for (const pippin_plugin_tensor& output : std::span(outputs_).first(call_.output_count)) {
      require(output.rank >= 0 && output.rank <= kMaxRank, "the shape rule of {} gave rank {}",
              layer_.class_name, output.rank);
      shapes.emplace_back(std::span<const int64_t>(output.shape, output.rank));
    }
    return shapes;
  }

 private:
  static constexpr size_t kMost = 64;

  static pippin_plugin_tensor to_tensor(const ArrayView& view) {
    pippin_plugin_tensor tensor{
        view.data, is_integer(view.dtype), view.shape.rank(), {}, view.shape.elements()};
    std::ranges::copy(view.shape, tensor.shape);
    return tensor;
  }

  static pippin_plugin_parameter to_parameter(
      const std::pair<const std::string, Parameter>& entry) {
    const auto& [name, value] = entry;
    if (const auto* text = std::get_if<std::string>(&value)) return {name.c_str(), text->c_str()};
    if (const auto* real = std::get_if<double>(&value)) return {name.c_str(), nullptr, *real};
    const int64_t whole =
        std::holds_alternative<bool>(value) ? std::get<bool>(value) : std::get<int64_t>(value);
    return {name.c_str(), nullptr, static_cast<double>(whole), whole};
  }

  const LayerInfo& layer_;
  std::array<pippin_plugin_tensor, kMost> inputs_;
  std::array<pippin_plugin_tensor, kMost> outputs_;
  std::array<pippin_plugin_parameter, kMost> parameters_;
  pippin_plugin_call call_;
};

CustomLayer adopt(const pippin_plugin_layer& given) {
  CustomLayer layer;
  if (given.expression) layer.expression = given.expression;
  if (given.gpu_body) layer.gpu_body = given.gpu_body;
  layer.pointwise = given.pointwise != 0;
  if (given.has_halo != 0) layer.halo = given.halo;
  if (given.cpu) {
    layer.cpu = [function = given.cpu](Views inputs, Views outputs, const LayerInfo& info) {
      Call(inputs, outputs, info).run(function);
    };
  }
  if (given.gpu) {
    layer.gpu = [function = given.gpu](Views inputs, Views outputs, const LayerInfo& info,
                                       void* stream) {
      Call(inputs, outputs, info).run(function, stream);
    };
  }
  if (given.shapes) {
    layer.shapes = [function = given.shapes](std::span<const Shape> shapes, const LayerInfo& info) {
      std::vector<ArrayView> inputs;
      for (const Shape& shape : shapes) inputs.push_back({.shape = shape});
      Call call(inputs, std::vector<ArrayView>(info.output_count), info);
      call.run(function);
      return call.output_shapes();
    };
  }
  return layer;
}

}  // namespace

CustomLayers load_plugin(const std::string& path) {
  // Without a slash, the loader would search the system's folders and not the current one.
  const std::string located = path.find('/') == std::string::npos ? "./" + path : path;
  // It is never closed: models keep pointers into it.
  void* library = dlopen(located.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) fail<InputError>("can't open the plugin {}: {}", path, dlerror());
  const auto entry = reinterpret_cast<decltype(&pippin_plugin)>(dlsym(library, "pippin_plugin"));
  require<InputError>(entry != nullptr, "{} is no plugin: it exports no function pippin_plugin",
                      path);

  const pippin_plugin_layers given = entry();
  require<InputError>(given.version == PIPPIN_PLUGIN_VERSION,
                      "the plugin {} has interface version {}, and this pippin reads version {}",
                      path, given.version, PIPPIN_PLUGIN_VERSION);
  CustomLayers layers;
  for (const pippin_plugin_layer& layer : std::span(given.layers, given.layer_count)) {
    require<InputError>(layer.class_name != nullptr, "a layer of the plugin {} has no class_name",
                        path);
    require<InputError>(layers.emplace(layer.class_name, adopt(layer)).second,
                        "the plugin {} defines {} twice", path, layer.class_name);
  }
  return layers;
}

}  // namespace pippin
