#pragma once

#include <nanobind/nanobind.h>

#include "pippin/model.h"

// Between Python's objects and pippin's. All need the GIL.
namespace pippin::python {

namespace nb = nanobind;

/// Bytes that are not UTF-8 are escaped.
nb::str to_str(std::string_view text);

/// A copy of any mapping.
nb::dict to_dict(nb::handle mapping);

/// How an object's memory will be used.
struct Use {
  enum Kind : uint8_t {
    input,        ///< Read now; copied first if its type or layout demands it.
    bound_input,  ///< Read later, so a copy would go stale.
    output,
  };

  Kind kind = input;
  void* stream = nullptr;  ///< Where work on GPU memory is ordered.
};

/// The memory of a DLPack or buffer object, which the result keeps alive. `name` is for errors.
Array to_array(nb::handle value, std::string_view name, const Use& use = {});

/// A NumPy array on the same memory, which it keeps alive if `array` owns it.
nb::object to_numpy(const Array& array);

Feature to_feature(nb::handle value, const FeatureDescription& feature, const Use& use = {});
nb::object to_python(const Feature& feature);

/// Takes a mapping by feature name. An input that is `None` counts as left out.
Features to_features(nb::handle values, const std::vector<FeatureDescription>& declared,
                     const Use& use = {});
nb::dict to_python(const Features& features, const std::vector<FeatureDescription>& declared);

/// `column` is an array, or a list with an item for each row.
Column to_column(nb::handle column, const FeatureDescription& feature);
/// An array, a list, or for dictionaries a tuple of the keys and an array (rows, keys).
nb::object to_python(const Column& column);

/// As a `pippin.ModelDescription`.
nb::object to_python(const ModelDescription& description);

/// As a `pippin.Plan`.
nb::object to_python(const Plan& plan);

}  // namespace pippin::python
