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

namespace {

constexpr uint32_t kFirstKind = 100;

/// The two networks within a branch or a loop; none for another layer.
std::vector<Message> inner_networks(const Field& kind) {
  if (kind.number() != kBranch && kind.number() != kLoop) return {};
  const uint32_t first = kind.number() == kBranch ? 1 : 3;
  return {kind.message().message(first), kind.message().message(first + 1)};
}

/// Checks the limits before any memory is spent on the layers.
void count_layers(const Message& network, int depth, PartCounter& count) {
  require(depth <= kMaxNesting, "branches and loops are nested past the limit of {}", kMaxNesting);
  network.for_each([&](const Field& field) {
    if (field.number() != 1) return;
    count.add(field.text().data());
    if (const auto kind = field.message().one_of(kFirstKind, UINT32_MAX)) {
      for (const Message& inner : inner_networks(*kind)) count_layers(inner, depth + 1, count);
    }
  });
}

Block read_layers(const Message& network, std::vector<LayerDescription>& layers) {
  Block block;
  for (const Message& message : network.messages(1)) {
    Statement layer{
        .name = message.text(1), .inputs = message.texts(2), .outputs = message.texts(3)};
    const auto kind = message.one_of(kFirstKind, UINT32_MAX);
    require(kind.has_value(), "layer '{}' is of no kind", layer.name);
    layer.field = kind->number();
    layer.params = kind->message();
    if (layer.name.empty() && !layer.outputs.empty()) layer.name = layer.outputs.front();
    layers.push_back({std::string(layer.name),
                      layer.kind(),
                      {layer.inputs.begin(), layer.inputs.end()},
                      {layer.outputs.begin(), layer.outputs.end()}});
    for (const Message& inner : inner_networks(*kind))
      layer.blocks.push_back(read_layers(inner, layers));
    block.push_back(std::move(layer));
  }
  return block;
}

}  // namespace

Block read_block(const Message& network, const Bytes& file, std::vector<LayerDescription>& layers) {
  PartCounter count(file, kMaxLayers, "layers", std::ssize(layers));
  count_layers(network, 0, count);
  return read_layers(network, layers);
}

}  // namespace pippin::coreml::network
