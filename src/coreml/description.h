#pragma once

#include "coreml/proto.h"
#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::coreml {

/// What a `ModelDescription` message declares, for one function. `kind` and `layers` stay empty.
struct Interface {
  ModelDescription description;
  std::string function;  ///< The one described; empty unless the model lists functions.
};

/// An empty `function` is the default one. Throws `InputError` if the model has no such function.
Interface read_interface(const Message& description, std::string_view function);

inline int64_t channels_of(ColorSpace color) {
  return color == ColorSpace::rgb || color == ColorSpace::bgr ? 3 : 1;
}

/// Reads a oneof of a `StringVector` and an `Int64Vector`. Null if neither is set.
std::shared_ptr<const Sequence> read_labels(const Message& message, uint32_t strings = 100,
                                            uint32_t integers = 101);

}  // namespace pippin::coreml
