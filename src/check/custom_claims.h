#pragma once

#include "custom/op.h"
#include "pippin/check.h"

namespace pippin::checking {

/// Runs a layer's CPU code in pieces, as its claim to be pointwise or its halo allows, and compares
/// the result with `whole`.
std::optional<Finding> find_false_claim(const custom::Custom& op,
                                        std::span<const graph::Tensor> inputs,
                                        std::span<const graph::Tensor> whole);

}  // namespace pippin::checking
