#pragma once

#include <optional>

#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::fuzz {

/// A value for each input, or nothing if one would be large. Plain ones have the default shape and
/// small whole numbers; odd ones have another shape that the model allows, and awkward numbers.
std::optional<Features> example_inputs(const ModelDescription& model, bool odd);

}  // namespace pippin::fuzz
