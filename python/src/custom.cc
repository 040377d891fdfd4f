#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"
#include "pippin/error.h"

namespace pippin::python {
namespace {

using Views = CustomLayer::Views;

/// A Python function that may be copied, called and dropped without the GIL.
class Callback {
 public:
  explicit Callback(nb::object function) : function_(function.release().ptr(), drop) {}

  /// `use` gets the function, and runs with the GIL.
  template <class Use>
  auto with(Use use) const {
    const nb::gil_scoped_acquire acquired;
    try {
      return use(nb::handle(function_.get()));
    } catch (const nb::python_error& error) {
      if (!error.matches(PyExc_KeyboardInterrupt)) throw;
      // Ctrl-C is no fault of the layer's, so `check` must not make a finding of it.
      PyErr_SetInterrupt();
      throw Cancelled("interrupted");
    }
  }

 private:
  static void drop(PyObject* function) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire acquired;
    Py_DECREF(function);
  }

  std::shared_ptr<PyObject> function_;
};

nb::tuple to_tuple(const Shape& shape) {
  return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
}

nb::dict parameters_of(const LayerInfo& layer) {
  nb::dict parameters;
  for (const auto& [name, value] : layer.parameters) {
    const auto* text = std::get_if<std::string>(&value);
    parameters[to_str(name)] =
        text ? to_str(*text) : std::visit([](const auto& held) { return nb::cast(held); }, value);
  }
  return parameters;
}

nb::list arrays_of(Views views) {
  nb::list arrays;
  for (const ArrayView& view : views) {
    if (view.device == Device::cpu) {
      arrays.append(to_numpy({view}));
    } else {
      const nb::object type = nb::module_::import_("pippin.custom").attr("GpuArray");
      arrays.append(type(reinterpret_cast<uintptr_t>(view.data), to_tuple(view.shape),
                         to_str(to_string(view.dtype))));
    }
  }
  return arrays;
}

std::vector<Shape> apply_shape_rule(nb::handle rule, std::span<const Shape> inputs,
                                    const LayerInfo& layer) {
  nb::list given;
  for (const Shape& shape : inputs) given.append(to_tuple(shape));
  const auto sizes = nb::cast<std::vector<std::vector<int64_t>>>(rule(given, parameters_of(layer)));
  return {sizes.begin(), sizes.end()};
}

void add_layer(Options& options, const std::string& name, const std::string& expression,
               const nb::object& cpu, const nb::object& shapes, bool pointwise,
               std::optional<int> halo, const std::string& gpu_body, const nb::object& gpu) {
  CustomLayer& layer = options.custom_layers[name];
  layer = {.expression = expression, .pointwise = pointwise, .halo = halo, .gpu_body = gpu_body};
  if (!cpu.is_none()) {
    layer.cpu = [callback = Callback(cpu)](Views inputs, Views outputs, const LayerInfo& info) {
      callback.with([&](nb::handle function) {
        function(arrays_of(inputs), arrays_of(outputs), parameters_of(info));
      });
    };
  }
  if (!shapes.is_none()) {
    layer.shapes = [callback = Callback(shapes)](std::span<const Shape> inputs,
                                                 const LayerInfo& info) {
      return callback.with([&](nb::handle rule) { return apply_shape_rule(rule, inputs, info); });
    };
  }
  if (!gpu.is_none()) {
    layer.gpu = [callback = Callback(gpu)](Views inputs, Views outputs, const LayerInfo& info,
                                           void* stream) {
      callback.with([&](nb::handle function) {
        function(arrays_of(inputs), arrays_of(outputs), parameters_of(info),
                 reinterpret_cast<uintptr_t>(stream));
      });
    };
  }
}

}  // namespace

void bind_custom_layers(nb::module_& module) {
  using namespace nb::literals;
  module.def("add_layer", add_layer, "options"_a, "name"_a, "expression"_a, "cpu"_a.none(),
             "shapes"_a.none(), "pointwise"_a, "halo"_a.none(), "gpu_body"_a, "gpu"_a.none());
  module.def("add_plugin_layer", [](Options& options, const std::string& name,
                                    const std::string& library, const std::string& class_name) {
    options.custom_layers[name] = load_plugin(library).at(class_name);
  });
  module.def("plugin_classes", [](const std::string& library) {
    nb::list names;
    for (const auto& entry : load_plugin(library)) names.append(to_str(entry.first));
    return names;
  });
}

}  // namespace pippin::python
