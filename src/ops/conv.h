#pragma once

#include <array>

#include "ops/activation.h"
#include "ops/primitive.h"
#include "ops/window.h"

namespace pippin::ops {

/// activation(x * weights + bias + addend), with zeros for padding.
///
/// Inputs: x (N, C, H, W); weights (O, C / groups, KH, KW), or (C, O / groups, KH, KW) when
/// transposed; bias (O); optionally an addend of the output's shape.
struct Conv final : graph::Op {
  PIPPIN_PRIMITIVE("conv");

  std::array<Window, 2> window;  ///< Rows, then columns.
  int64_t groups = 1;
  bool transposed = false;
  Activation activation;
};

}  // namespace pippin::ops
