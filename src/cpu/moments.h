#pragma once

#include "cpu/kernel.h"

namespace pippin::cpu {

/// Gathers the mean and variance of each channel of a picture (N, C, H, W), box by box. Each tile
/// of a step has a tally of its own, so the result doesn't depend on which thread took which tile.
class Moments {
 public:
  Moments(const Shape& picture, const Shape& tile, int64_t tiles);

  /// For all the tallies.
  int64_t bytes() const;
  double cycles(const Box& tile) const;

  void start(std::byte* memory, int64_t tile, const Box& box) const;
  /// `box` lies in the tile, and has its channels unless it has its pixels. Channels are innermost.
  void add(std::byte* memory, int64_t tile, const ArrayView& picture, const Box& box) const;
  /// Joins the tallies into (N, C, 2, 1).
  void finish(std::byte* memory, const ArrayView& result) const;

 private:
  class Tally;

  Tally tally(std::byte* memory, int64_t tile) const;

  Shape picture_;
  int64_t tiles_;
  int64_t tile_bytes_;
};

}  // namespace pippin::cpu
