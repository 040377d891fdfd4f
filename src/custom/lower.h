#pragma once

#include "graph/builder.h"
#include "pippin/custom.h"

namespace pippin::custom {

/// What a model declares of one output of a custom layer.
struct DeclaredOutput {
  DType dtype = DType::float32;
  std::optional<Shape> shape;
};

/// One custom layer of a model.
struct Use {
  LayerInfo layer;
  std::vector<graph::ValueId> inputs;
  std::vector<graph::ValueId> weights;  ///< Constants.
  std::vector<DeclaredOutput> outputs;
};

/// Adds the layer with the code that `layers`, which may be null, has for its class. Throws
/// `UnsupportedError` if there is none, saying how to supply it. What the user's shape rule throws
/// passes through.
std::vector<graph::ValueId> lower(graph::Builder& b, const Use& use, const CustomLayers* layers);

}  // namespace pippin::custom
