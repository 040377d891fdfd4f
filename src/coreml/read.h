#pragma once

#include <filesystem>

#include "coreml/source.h"
#include "graph/definition.h"
#include "pippin/options.h"

namespace pippin::coreml {

/// Reads a model. A damaged file throws `ModelError`; layers and stages that can't run are reported
/// by lowering or as a refusal, so that such a model can still be described.
///
/// The definition refers to the mapped files. To keep it after planning, call its `detach`.
graph::Definition read(const Source& source, const Options& options = {});

/// Its errors begin with the path.
graph::Definition read(const std::filesystem::path& path, const Options& options = {});

}  // namespace pippin::coreml
