#pragma once

#include "coreml/proto.h"
#include "coreml/source.h"
#include "graph/definition.h"
#include "pippin/options.h"

namespace pippin::coreml::network {

/// Reads a `NeuralNetwork` message, or its classifier or regressor form: sets the body of `stage`,
/// whose features are described already, and appends to `layers`.
void read(const Message& network, const Source& source, const Options& options, graph::Stage& stage,
          std::vector<LayerDescription>& layers);

}  // namespace pippin::coreml::network
