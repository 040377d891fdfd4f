#pragma once

#include <nanobind/nanobind.h>

namespace pippin::python {

namespace nb = nanobind;

// Each adds one part of `pippin._native`.
void bind_options(nb::module_& module);
void bind_graph_builder(nb::module_& module);
void bind_model(nb::module_& module);

}  // namespace pippin::python
