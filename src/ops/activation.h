#pragma once

#include <limits>

namespace pippin::ops {

/// What a product can do to its sums for free: scale negative ones by `slope`, then clamp.
/// NaN passes through.
struct Activation {
  float slope = 1;
  float min = -std::numeric_limits<float>::infinity();
  float max = std::numeric_limits<float>::infinity();

  bool operator==(const Activation&) const = default;
  bool is_identity() const { return *this == Activation{}; }
};

}  // namespace pippin::ops
