#pragma once

#include "coreml/bytes.h"
#include "coreml/proto.h"
#include "graph/constant.h"

namespace pippin::coreml::network {

/// Checks a `WeightParams` message within `file` against `shape`, and gives the recipe that decodes
/// it. Linear quantization may have a scale for each index along `channel_axis`.
graph::Constant read_weights(const Bytes& file, const Message& message, const Shape& shape,
                             int channel_axis = 0);

/// How many values a `WeightParams` message holds.
int64_t count_weights(const Message& message);

}  // namespace pippin::coreml::network
