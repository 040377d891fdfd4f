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

  double operator()(double x) const {
    if (x < 0) x *= slope;
    if (x < min) return min;
    return x > max ? max : x;
  }
};

}  // namespace pippin::ops
