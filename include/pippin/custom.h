#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "pippin/array_view.h"

namespace pippin {

using Parameter = std::variant<bool, int64_t, double, std::string>;

/// What the model says of one use of a custom layer.
struct PIPPIN_API LayerInfo {
  std::string name;
  std::string class_name;
  std::map<std::string, Parameter, std::less<>> parameters;
  int output_count = 1;

  /// Throws `ModelError` if the parameter is missing or is text.
  double number(std::string_view parameter) const;
};

/// The code for a class of layer that a model names but doesn't define. Give `expression`, or `cpu`
/// with or without GPU code. Everywhere, the layer's weights follow its inputs.
struct CustomLayer {
  using Views = std::span<const ArrayView>;

  /// One formula per element, such as "x * sigmoid(beta * x)". It runs on every device.
  std::string expression;

  /// Fills `outputs`. The views are dense and row-major, of float32 or int32.
  std::function<void(Views inputs, Views outputs, const LayerInfo& layer)> cpu;

  /// The outputs' shapes. Default: those that the model declares, else the first input's.
  std::function<std::vector<Shape>(std::span<const Shape> inputs, const LayerInfo& layer)> shapes;

  /// Each output element depends only on the input elements at its own index. `cpu` is then called
  /// on flat runs of elements, from several threads at once.
  bool pointwise = false;

  /// Each output element depends only on input elements at most this far away on the last two
  /// axes. `cpu` is then called, from several threads at once, on tiles that it treats as whole
  /// tensors; what it computes near a cut is dropped.
  std::optional<int> halo;

  /// Statements in the C that CUDA and OpenCL share, run once for each element of the first output.
  std::string gpu_body;

  /// Enqueues the layer's work on `stream`, a CUstream or a cl_command_queue.
  std::function<void(Views inputs, Views outputs, const LayerInfo& layer, void* stream)> gpu;
};

/// By class name.
using CustomLayers = std::map<std::string, CustomLayer, std::less<>>;

/// Opens a shared library that follows pippin/plugin.h and gives its layers.
PIPPIN_API CustomLayers load_plugin(const std::string& path);

}  // namespace pippin
