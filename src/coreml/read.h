#pragma once

#include <filesystem>

#include "graph/definition.h"

namespace pippin::coreml {

/// Reads an `.mlmodel` file or an `.mlpackage` folder. A damaged file throws `ModelError`; layers
/// that can't run are reported by lowering, so that such a model can still be described.
///
/// A model with a flexible input is lowered again later, so it gets its own copy of the bytes. Any
/// other refers to the mapped file: plan it, then drop the definition.
graph::Definition read(const std::filesystem::path& path);

}  // namespace pippin::coreml
