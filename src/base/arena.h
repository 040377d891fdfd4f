#pragma once

#include <cstdint>
#include <span>

namespace pippin {

/// Memory that is in use from step `first` to step `last`, inclusive.
struct Lifetime {
  int64_t bytes = 0;
  int64_t first = 0;
  int64_t last = 0;
  int64_t offset = 0;
};

/// Sets the offsets, multiples of `alignment`, so that blocks in use at one time are apart. Returns
/// the size of the arena.
int64_t pack_arena(std::span<Lifetime> blocks, int64_t alignment);

}  // namespace pippin
