#pragma once

#include <array>

#include "ops/primitive.h"
#include "ops/window.h"

namespace pippin::ops {

/// Pools windows of a float x (N, C, H, W). Padding takes no part in a maximum and adds nothing to
/// a sum; a window wholly in the padding gives 0. Ceil mode is just more `pad_end`.
struct Pool final : graph::Op {
  PIPPIN_PRIMITIVE("pool");

  enum class Kind : uint8_t { max, average, l2 };

  Kind kind = Kind::max;
  std::array<Window, 2> window;  ///< Rows, then columns.
  bool count_padding = false;    ///< An average divides by the whole window.
};

}  // namespace pippin::ops
