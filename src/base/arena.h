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

  /// A block that ends where this one begins, and that it may overlap if it starts at least
  /// `before` bytes before it or `after` bytes after it.
  int overwrites = -1;
  int64_t before = 0;
  int64_t after = 0;
};

/// Sets the offsets, multiples of `alignment`, so that blocks in use at one time are apart. Returns
/// the size of the arena.
int64_t pack_arena(std::span<Lifetime> blocks, int64_t alignment);

}  // namespace pippin
