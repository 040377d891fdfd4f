#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// Float32 that is uniform in (0, 1): a pure function of the element's flat index, of `stream`, and
/// of its input, an int32 (1) seed.
struct Random final : graph::Op {
  PIPPIN_PRIMITIVE("random");

  Shape shape;
  uint32_t stream = 0;

  static uint32_t mix(uint32_t x) {
    x = (x ^ (x >> 16)) * 0x7FEB352DU;
    x = (x ^ (x >> 15)) * 0x846CA68BU;
    return x ^ (x >> 16);
  }
  static float element(uint32_t seed, uint32_t stream, uint32_t index) {
    const uint32_t key = mix(mix(seed + 0x9E3779B9U) + stream);
    return (static_cast<float>(static_cast<int32_t>(mix(mix(index + key) ^ key) >> 9)) + 0.5F) *
           0x1p-23F;
  }
};

}  // namespace pippin::ops
