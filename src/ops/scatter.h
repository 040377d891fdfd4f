#pragma once

#include "ops/primitive.h"

namespace pippin::ops {

/// A copy of x in which, for each m in order, out[a, indices[a, m, b], b] is combined with
/// updates[a, m, b].
///
/// Inputs: x (A, N, B); int32 indices (A or 1, M, B or 1); updates (A, M, B), held as x is. A
/// negative index counts from the end, and one that is still outside the axis is skipped.
struct Scatter final : graph::Op {
  PIPPIN_PRIMITIVE("scatter");

  /// Dividing an integer by zero gives 0.
  enum class Mode : uint8_t { update, add, sub, mul, div, max, min };

  Mode mode = Mode::update;

  /// `T` is a float or, so that nothing overflows, int64.
  template <class T>
  static T combine(Mode mode, T old, T update) {
    switch (mode) {
      case Mode::add:
        return old + update;
      case Mode::sub:
        return old - update;
      case Mode::mul:
        return old * update;
      case Mode::div:
        return std::is_integral_v<T> && update == 0 ? 0 : old / update;
      case Mode::max:
        return std::max(old, update);
      case Mode::min:
        return std::min(old, update);
      default:
        return update;
    }
  }
};

}  // namespace pippin::ops
