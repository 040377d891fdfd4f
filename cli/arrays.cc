#include "arrays.h"

#include <fmt/format.h>

#include <cmath>

namespace pippin::cli {
namespace {

template <class T>
T load(const ArrayView& array, int64_t offset) {
  return static_cast<const T*>(array.data)[offset];
}

double from_half(uint16_t bits) {
  const int exponent = (bits >> 10) & 31;
  const int fraction = bits & 1023;
  double value = std::ldexp(exponent == 0 ? fraction : fraction + 1024, std::max(exponent, 1) - 25);
  if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
  return (bits >> 15) != 0 ? -value : value;
}

}  // namespace

double element_at(const ArrayView& array, int64_t offset) {
  switch (array.dtype) {
    case DType::float16:
      return from_half(load<uint16_t>(array, offset));
    case DType::float32:
      return load<float>(array, offset);
    case DType::float64:
      return load<double>(array, offset);
    case DType::int8:
      return load<int8_t>(array, offset);
    case DType::int16:
      return load<int16_t>(array, offset);
    case DType::uint16:
      return load<uint16_t>(array, offset);
    case DType::int32:
      return load<int32_t>(array, offset);
    case DType::int64:
      return static_cast<double>(load<int64_t>(array, offset));
    default:
      return load<uint8_t>(array, offset);
  }
}

std::string element_text(const ArrayView& array, int64_t offset) {
  if (array.dtype == DType::int64) return fmt::to_string(load<int64_t>(array, offset));
  const double value = element_at(array, offset);
  if (std::isnan(value)) return "nan";
  const bool narrow = array.dtype == DType::float16 || array.dtype == DType::float32;
  return narrow ? fmt::to_string(static_cast<float>(value)) : fmt::to_string(value);
}

std::string key_text(const Sequence& keys, size_t index) {
  return std::visit([&](const auto& list) { return fmt::to_string(list[index]); }, keys);
}

}  // namespace pippin::cli
