#include "pippin/graph_builder.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"
#include "pippin/error.h"

namespace pippin::python {
namespace {

using Ints = GraphBuilder::Ints;

DType dtype_named(std::string_view name) {
  for (uint8_t i = 0; i <= static_cast<uint8_t>(DType::boolean); ++i) {
    if (to_string(DType{i}) == name) return DType{i};
  }
  throw InputError("a graph can't hold " + std::string(name));
}

}  // namespace

void bind_graph_builder(nb::module_& module) {
  using B = GraphBuilder;
  nb::class_<Value>(module, "Value")
      .def_prop_ro("shape",
                   [](const Value& value) { return Ints(value.shape.begin(), value.shape.end()); })
      .def_prop_ro("dtype", [](const Value& value) { return to_string(value.dtype); });
  nb::class_<B>(module, "GraphBuilder")
      .def(nb::init<>())
      .def("input",
           [](B& b, const std::string& name, const Ints& shape, std::string_view dtype) {
             return b.input(name, Shape(shape), dtype_named(dtype));
           })
      .def("output", &B::output)
      .def("constant",
           [](B& b, nb::handle values) { return b.constant(to_array(values, "constant")); })
      .def("apply", &B::apply)
      .def("cast", [](B& b, const Value& x,
                      std::string_view dtype) { return b.cast(x, dtype_named(dtype)); })
      .def("matmul", &B::matmul)
      .def("conv",
           [](B& b, const Value& x, const Value& weights, const std::optional<Value>& bias,
              const Ints& strides, const Ints& padding, const Ints& dilations, int64_t groups,
              bool transposed) {
             return b.conv(x, weights, bias, {strides, padding, dilations}, groups, transposed);
           })
      .def("pool",
           [](B& b, std::string_view kind, const Value& x, const Ints& size, const Ints& strides,
              const Ints& padding) {
             return b.pool(kind, x, size, {strides, padding});
           })
      .def("resize", &B::resize)
      .def("pixel_shuffle", &B::pixel_shuffle)
      .def("pixel_unshuffle", &B::pixel_unshuffle)
      .def("reduce", &B::reduce)
      .def("softmax", &B::softmax)
      .def("normalize", &B::normalize)
      .def("cumsum", &B::cumsum)
      .def("argsort", &B::argsort)
      .def("reshape",
           [](B& b, const Value& x, const Ints& shape) { return b.reshape(x, Shape(shape)); })
      .def("transpose", &B::transpose)
      .def("slice", &B::slice)
      .def("concat", &B::concat)
      .def("pad",
           [](B& b, const Value& x, const Ints& before, const Ints& after, std::string_view mode,
              double value) { return b.pad(x, Shape(before), Shape(after), mode, value); })
      .def("gather", &B::gather)
      .def("scatter", &B::scatter)
      .def("custom",
           [](B& b, const Options& code, const std::string& name,
              const std::map<std::string, Parameter>& parameters, int output_count,
              const std::vector<Value>& inputs, const std::vector<Value>& weights) {
             const auto& [class_name, layer] = *code.custom_layers.begin();
             return b.custom(
                 layer, {name, class_name, {parameters.begin(), parameters.end()}, output_count},
                 inputs, weights);
           })
      .def("build", &B::build, nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace pippin::python
