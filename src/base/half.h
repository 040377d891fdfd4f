#pragma once

#include <bit>
#include <cstdint>

namespace pippin {

// IEEE binary16 conversions. They select rather than branch, so that loops over them vectorize;
// Highway's own lose infinities and NaN on targets without the instruction.

inline float half_to_float(uint16_t half) {
  const uint32_t magnitude = half & 0x7FFFU;
  const uint32_t normal = (magnitude << 13) + ((magnitude >= 0x7C00U ? 224U : 112U) << 23);
  const auto subnormal =
      std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(magnitude)) * 0x1p-24F);
  const uint32_t is_subnormal = magnitude < 0x400U ? ~0U : 0U;
  return std::bit_cast<float>((subnormal & is_subnormal) | (normal & ~is_subnormal) |
                              ((half & 0x8000U) << 16));
}

/// Rounds to the nearest, ties to even.
inline uint16_t float_to_half(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & 0x7FFFFFFFU;
  const uint32_t normal = (magnitude - (112U << 23) + 0xFFFU + ((magnitude >> 13) & 1U)) >> 13;
  // Adding one half leaves the subnormal's bits, rounded by the FPU, at the end of the mantissa.
  const uint32_t subnormal =
      std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) - 0x3F000000U;
  const uint32_t is_subnormal = magnitude < (113U << 23) ? ~0U : 0U;
  uint32_t half = (subnormal & is_subnormal) | (normal & ~is_subnormal);
  half = magnitude >= (143U << 23) ? 0x7C00U : half;
  half = magnitude > 0x7F800000U ? 0x7E00U : half;
  return static_cast<uint16_t>(half | ((bits >> 16) & 0x8000U));
}

}  // namespace pippin
