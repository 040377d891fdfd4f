#pragma once

#include "cpu/kernel.h"

namespace pippin::cpu {

/// Gathers the mean and variance of each channel of a picture (N, C, H, W), box by box. Each tile
/// of a step has a tally of its own, so the result doesn't depend on which thread took which tile.
class Moments {
 public:
  explicit Moments(const Shape& picture) : pictures_(picture[0]), channels_(picture[1]) {}

  int64_t tally_bytes() const;
  double cycles(const Box& box) const;

  void start(std::byte* tally) const;
  /// Channels are innermost. The boxes of one tally and picture all have the same channels.
  void add(const ArrayView& picture, const Box& box, std::byte* tally) const;
  /// Joins tallies that lie one after the other into (N, C, 2, 1).
  void finish(const std::byte* tallies, int64_t count, const ArrayView& result) const;

 private:
  int64_t pictures_;
  int64_t channels_;
};

}  // namespace pippin::cpu
