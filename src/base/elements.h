#pragma once

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/half.h"
#include "pippin/dtype.h"

// The C++ type of each `DType`, and conversions that vectorize where a loop inlines them.
namespace pippin {

struct Half {
  uint16_t bits;
};
struct Truth {
  uint8_t byte;
};

/// Floats become the nearest integer, integers saturate, and NaN becomes 0.
template <class To, class From>
inline To converted(From x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_same_v<From, To>) {
    return x;
  } else if constexpr (std::is_same_v<From, Half>) {
    return converted<To>(half_to_float(x.bits));
  } else if constexpr (std::is_same_v<From, Truth>) {
    return x.byte != 0 ? 1 : 0;
  } else if constexpr (std::is_same_v<To, Half>) {
    return {float_to_half(static_cast<float>(x))};
  } else if constexpr (std::is_same_v<To, Truth>) {
    return {x != 0};
  } else if constexpr (std::is_floating_point_v<To>) {
    return static_cast<To>(x);
  } else if constexpr (std::is_integral_v<From>) {
    return static_cast<To>(std::clamp<int64_t>(x, Limits::min(), Limits::max()));
  } else if constexpr (sizeof(To) <= 2) {
    const From low = x > Limits::min() ? x : Limits::min();
    return static_cast<To>(std::nearbyint(x == x ? std::min<From>(low, Limits::max()) : 0));
  } else {
    if (x >= static_cast<From>(Limits::max())) return Limits::max();
    if (x <= static_cast<From>(Limits::min())) return Limits::min();
    return x == x ? static_cast<To>(std::nearbyint(x)) : 0;
  }
}

/// Calls `call` with an element of the type.
template <class F>
void with_element_type(DType dtype, const F& call) {
  switch (dtype) {
    case DType::float16:
      return call(Half{});
    case DType::float32:
      return call(float{});
    case DType::float64:
      return call(double{});
    case DType::int8:
      return call(int8_t{});
    case DType::uint8:
      return call(uint8_t{});
    case DType::int16:
      return call(int16_t{});
    case DType::uint16:
      return call(uint16_t{});
    case DType::int32:
      return call(int32_t{});
    case DType::int64:
      return call(int64_t{});
    case DType::boolean:
      return call(Truth{});
  }
}

}  // namespace pippin
