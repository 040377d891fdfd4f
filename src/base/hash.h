#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace pippin {

/// Folds integers or enumerators into one well-mixed number; their order matters.
template <class... Rest>
constexpr uint64_t hash_of(uint64_t seed, Rest... rest) {
  const auto mix = [](uint64_t x) {
    x = (x ^ (x >> 32)) * 0x9E3779B97F4A7C15U;
    x = (x ^ (x >> 29)) * 0xBF58476D1CE4E5B9U;
    return (x ^ (x >> 32)) + 1;
  };
  ((seed = mix(mix(seed) + static_cast<uint64_t>(rest))), ...);
  return seed;
}

inline uint64_t hash_bytes(std::string_view bytes) { return std::hash<std::string_view>{}(bytes); }

}  // namespace pippin
