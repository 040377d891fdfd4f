#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "pippin/export.h"

namespace pippin {

enum class DType : uint8_t {
  float16,
  float32,
  float64,
  int8,
  uint8,
  int16,
  uint16,
  int32,
  int64,
  boolean,
};

constexpr bool is_float(DType type) { return type <= DType::float64; }
constexpr bool is_integer(DType type) { return type >= DType::int8 && type <= DType::int64; }

/// Bytes per element.
PIPPIN_API size_t size_of(DType type);

/// NumPy's name for the type.
PIPPIN_API std::string_view to_string(DType type);

}  // namespace pippin
