#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"
#include "convert.h"

namespace pippin::python {
namespace {

/// Gives the report as JSON and as text.
template <class Run>
nb::tuple run_check(const ModelDescription& model, nb::handle inputs, nb::handle expected,
                    std::optional<double> tolerance, uint64_t seed, Run run) {
  const Features given = to_features(inputs, model.inputs);
  const CheckOptions extras{
      .expected = to_features(expected, model.outputs), .tolerance = tolerance, .seed = seed};
  const Report report = without_gil([&] { return run(given, extras); });
  return nb::make_tuple(to_str(report.to_json()), to_str(report.to_string()));
}

nb::tuple check_model(const Model& model, nb::handle inputs, nb::handle expected,
                      std::optional<double> tolerance, uint64_t seed) {
  return run_check(model.description(), inputs, expected, tolerance, seed,
                   [&](const Features& given, const CheckOptions& extras) {
                     return model.check(given, extras);
                   });
}

nb::tuple check_file(const std::filesystem::path& path, const Options& options, nb::handle inputs,
                     nb::handle expected, std::optional<double> tolerance, uint64_t seed) {
  return run_check(inspect(path, options).description, inputs, expected, tolerance, seed,
                   [&](const Features& given, const CheckOptions& extras) {
                     return check(path, options, given, extras);
                   });
}

nb::dict fetch(const Model& model, nb::handle inputs, const std::vector<std::string>& names) {
  const Features given = to_features(inputs, model.description().inputs);
  const Features found = without_gil([&] { return model.fetch(given, names); });
  nb::dict result;
  for (const std::string& name : names) result[to_str(name)] = to_python(found.at(name));
  return result;
}

}  // namespace

void bind_check(nb::module_& module) {
  using namespace nb::literals;
  module.def("check_model", check_model, "model"_a, "inputs"_a, "expected"_a, "tolerance"_a.none(),
             "seed"_a);
  module.def("check_file", check_file, "path"_a, "options"_a, "inputs"_a, "expected"_a,
             "tolerance"_a.none(), "seed"_a);
  module.def("fetch", fetch);
}

}  // namespace pippin::python
