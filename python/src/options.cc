#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "convert.h"
#include "pippin/devices.h"
#include "pippin/text.h"

namespace pippin::python {

void bind_options(nb::module_& module) {
  using namespace nb::literals;
  module.def("devices", [] {
    const nb::object type = nb::module_::import_("pippin.description").attr("DeviceDescription");
    nb::list list;
    for (const DeviceDescription& device : devices()) {
      list.append(type(to_str(device.id), to_str(device.name), device.is_gpu, device.memory_bytes,
                       to_str(device.problem)));
    }
    return list;
  });
  nb::class_<Options>(module, "Options")
      .def(
          "__init__",
          [](Options* self, const std::string& compute_units, const std::string& precision,
             const std::optional<std::string>& memory_budget, std::optional<int> threads,
             const std::string& gpu, const std::map<std::string, std::string>& pins,
             const std::string& function_name) {
            Options options;
            options.compute_units = parse_compute_units(compute_units);
            options.precision = parse_precision(precision);
            if (memory_budget) options.memory_budget = parse_memory_budget(*memory_budget);
            options.threads = threads;
            options.gpu = gpu;
            for (const auto& [layer, units] : pins)
              options.pins[layer] = parse_compute_units(units);
            options.function_name = function_name;
            new (self) Options(std::move(options));
          },
          "compute_units"_a, "precision"_a, "memory_budget"_a.none(), "threads"_a.none(), "gpu"_a,
          "pins"_a, "function_name"_a);
}

}  // namespace pippin::python
