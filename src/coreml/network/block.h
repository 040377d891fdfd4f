#pragma once

#include "coreml/network/layer.h"
#include "pippin/description.h"

namespace pippin::coreml::network {

struct Statement;

/// Layers in order: a network, a branch of it, or a loop's body or condition.
using Block = std::vector<Statement>;

/// The layers that steer the others, by their field numbers.
enum Control : uint32_t { kBranch = 605, kLoop = 615, kBreak = 620, kContinue = 625 };

/// One layer as the file has it.
struct Statement {
  std::string_view name;
  uint32_t field = 0;  ///< Says its kind.
  Message params;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<Block> blocks;  ///< A branch's `if` and `else`; a loop's condition and body.

  std::string kind() const;
};

/// Reads the layers of a `NeuralNetwork` message, and appends them all to `layers`.
Block read_block(const Message& network, const Bytes& file, std::vector<LayerDescription>& layers);

}  // namespace pippin::coreml::network
