#pragma once

#include <array>
#include <cmath>

#include "ops/primitive.h"

namespace pippin::ops {

/// Where the outputs along one axis lie in the input: output `o` is at `o * scale + offset`,
/// clamped to the input's ends. `scale` is not negative.
struct Sampling {
  int64_t size = 1;  ///< Of the output.
  double scale = 1;
  double offset = 0;

  struct Taps {
    int64_t first;  ///< Nearest-neighbour sampling takes just this one.
    int64_t second;
    float weight;  ///< Of the second.
  };

  Taps taps(int64_t output, int64_t input_size) const {
    // The nudge keeps a position that is whole in exact arithmetic from falling just short.
    const double position = std::clamp(static_cast<double>(output) * scale + offset, 0.0,
                                       static_cast<double>(input_size - 1));
    const auto first = static_cast<int64_t>(position + 1e-9);
    const double weight = std::max(position - static_cast<double>(first), 0.0);
    return {first, weight > 0 ? first + 1 : first, static_cast<float>(weight)};
  }
};

/// Resamples the rows and columns of a float x (N, C, H, W).
struct Resize final : graph::Op {
  PIPPIN_PRIMITIVE("resize");

  std::array<Sampling, 2> sampling;  ///< Rows, then columns.
  bool linear = false;
};

}  // namespace pippin::ops
