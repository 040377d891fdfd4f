#pragma once

#include <nanobind/nanobind.h>

namespace pippin::python {

namespace nb = nanobind;

template <class F>
auto without_gil(const F& work) {
  const nb::gil_scoped_release released;
  return work();
}

// Each adds one part of `pippin._native`.
void bind_options(nb::module_& module);
void bind_graph_builder(nb::module_& module);
void bind_model(nb::module_& module);
void bind_custom_layers(nb::module_& module);
void bind_check(nb::module_& module);

}  // namespace pippin::python
