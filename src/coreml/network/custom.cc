// Layers whose code the caller supplies.

#include "coreml/custom_model.h"
#include "coreml/network/layer.h"
#include "coreml/network/weights.h"
#include "custom/lower.h"

namespace pippin::coreml::network {
namespace {

/// The file gives no shape. Raw bytes that aren't quantized come as one integer each.
ValueId custom_weights(const Layer& l, const Message& message) {
  const std::string_view raw = message.text(30);
  if (raw.empty() || message.has(40)) return l.weights(message, {count_weights(message)});
  const graph::Tensor bytes({DType::uint8, {std::ssize(raw)}});
  std::ranges::transform(raw, bytes.integers().begin(), [](uint8_t byte) { return byte; });
  return l.b.constant(graph::Constant(bytes));
}

Outputs custom(const Layer& l) {
  custom::Use use{.layer = read_custom_info(l.params, l.name, l.output_count),
                  .outputs = std::vector<custom::DeclaredOutput>(l.output_count)};
  for (size_t i = 0; l.has(i); ++i) use.inputs.push_back(l.input(i));
  for (const Message& weights : l.params.messages(20)) {
    use.weights.push_back(custom_weights(l, weights));
  }
  return custom::lower(l.b, use, &l.options.custom_layers);
}

constexpr LayerKind kKinds[] = {{500, "custom", LayerKind::exact, custom}};

}  // namespace

std::span<const LayerKind> custom_layers() { return kKinds; }

}  // namespace pippin::coreml::network
