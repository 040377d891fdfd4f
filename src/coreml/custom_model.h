#pragma once

#include "coreml/proto.h"
#include "graph/definition.h"
#include "pippin/options.h"

namespace pippin::coreml {

/// The class and the parameters of a custom layer or a custom model, whose messages are alike.
LayerInfo read_custom_info(const Message& message, std::string_view name, size_t outputs);

/// A custom model is a network of one custom layer, which takes and gives its features.
graph::Network read_custom_model(const Message& message, const graph::Stage& stage,
                                 const Options& options);

}  // namespace pippin::coreml
