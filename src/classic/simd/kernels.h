#pragma once

#include <cstdint>

// The inner loops of the classical models, chosen for the CPU at run time.
namespace pippin::classic::simd {

/// The rows that `sweep` takes at once.
inline constexpr int kSweepRows = 256;

/// A branch of a tree whose leaves are numbered from left to right. Rows whose byte in `plane` is
/// above `threshold` move from `first_leaf`, the leftmost one below it, to `right_leaf`.
struct Split {
  uint32_t plane;
  int8_t threshold;
  uint8_t first_leaf;
  uint8_t right_leaf;
};

/// Finds each row's leaf by passing all rows through every branch, parents first. `planes` holds
/// `kSweepRows` bytes for each plane.
void sweep(const Split* splits, int64_t count, const int8_t* planes, uint8_t* leaves);

double dot(const double* x, const double* y, int64_t size);

/// The points that `compare` takes at once.
inline constexpr int kPanel = 32;

/// Gives the products of `x` with the points of a panel (size, kPanel), or their squared distances.
void compare(const double* x, const double* panel, int64_t size, bool distances, double* results);

}  // namespace pippin::classic::simd
