#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace pippin::plan {

/// Memory that is in use from one step to another, both included.
struct Lease {
  int64_t bytes = 0;
  int first = 0;
  int last = 0;

  /// A lease that ends where this one begins, and that it may overlap if it starts at least
  /// `before` bytes before it or `after` bytes after it.
  int overwrites = -1;
  int64_t before = 0;
  int64_t after = 0;

  int64_t offset = 0;
};

/// Sets the offsets, each on a cache line, and returns the size of the arena.
int64_t place_leases(std::span<Lease> leases);

}  // namespace pippin::plan
