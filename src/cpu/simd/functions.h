#pragma once

#include <cstdint>

#include "ops/functions.h"

namespace pippin::cpu::simd {

/// Applies a function to `count` elements. Pass `a` for operands that it lacks. With fewer
/// elements than lanes, a whole vector is read and written. `result` overlaps no operand.
template <class T>
using ArrayFunction = void (*)(const T* a, const T* b, const T* c, T* result, int64_t count);

ArrayFunction<float> on_floats(ops::Function function);
ArrayFunction<int32_t> on_integers(ops::Function function);

}  // namespace pippin::cpu::simd
