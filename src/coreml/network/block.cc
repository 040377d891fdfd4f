#include "coreml/network/block.h"

namespace pippin::coreml::network {

std::string Statement::kind() const {
  switch (field) {
    case kBranch:
      return "branch";
    case kLoop:
      return "loop";
    case kBreak:
      return "loopBreak";
    case kContinue:
      return "loopContinue";
    default:
      const LayerKind* known = find_layer_kind(field);
      return known != nullptr ? std::string(known->name) : fmt::format("kind {}", field);
  }
}

Block read_block(const Message& network, std::vector<LayerDescription>& layers, int depth) {
  require(depth <= kMaxNesting, "branches and loops are nested past the limit of {}", kMaxNesting);
  const auto messages = network.messages(1, kMaxLayers, "layers");
  require(std::ssize(layers) + std::ssize(messages) <= kMaxLayers,
          "the model is past the limit of {} layers", kMaxLayers);
  Block block;
  for (const Message& message : messages) {
    Statement layer{
        .name = message.text(1), .inputs = message.texts(2), .outputs = message.texts(3)};
    const auto kind = message.one_of(100, UINT32_MAX);
    require(kind.has_value(), "layer '{}' is of no kind", layer.name);
    layer.field = kind->number();
    layer.params = kind->message();
    if (layer.name.empty() && !layer.outputs.empty()) layer.name = layer.outputs.front();
    layers.push_back({std::string(layer.name),
                      layer.kind(),
                      {layer.inputs.begin(), layer.inputs.end()},
                      {layer.outputs.begin(), layer.outputs.end()}});
    if (layer.field == kBranch || layer.field == kLoop) {
      const uint32_t first = layer.field == kBranch ? 1 : 3;
      for (const uint32_t field : {first, first + 1}) {
        layer.blocks.push_back(read_block(layer.params.message(field), layers, depth + 1));
      }
    }
    block.push_back(std::move(layer));
  }
  return block;
}

}  // namespace pippin::coreml::network
