#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "pippin/array_view.h"

namespace pippin {

/// An array that may keep its elements alive. Copies share them.
struct PIPPIN_API Array : ArrayView {
  std::shared_ptr<void> owner;  ///< Empty when the caller answers for the memory.

  /// Allocates a dense, aligned array whose elements are not set.
  static Array empty(DType dtype, const Shape& shape);

  /// Uses the caller's memory as it is: dense, or with strides in elements.
  static Array wrap(const void* data, DType dtype, const Shape& shape);
  static Array wrap(const void* data, DType dtype, const Shape& shape, const Shape& strides);

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }
};

/// The bytes of a pixel, in memory order. Alpha is ignored in inputs, and 255 in outputs.
enum class PixelFormat : uint8_t { gray, gray_float16, rgb, bgr, rgba, bgra, argb, abgr };

PIPPIN_API size_t size_of(PixelFormat format);
PIPPIN_API std::string_view to_string(PixelFormat format);

/// A picture that may keep its pixels alive. Copies share them.
struct PIPPIN_API Image {
  void* data = nullptr;
  PixelFormat format = PixelFormat::rgb;
  int64_t width = 0;
  int64_t height = 0;
  int64_t row_bytes = 0;
  std::shared_ptr<void> owner;  ///< Empty when the caller answers for the memory.

  /// Allocates a picture whose pixels are not set.
  static Image empty(PixelFormat format, int64_t width, int64_t height);

  /// Uses the caller's memory as it is. A `row_bytes` of zero means rows without padding.
  static Image wrap(const void* data, PixelFormat format, int64_t width, int64_t height,
                    int64_t row_bytes = 0);
};

using Sequence = std::variant<std::vector<int64_t>, std::vector<std::string>>;

/// Numbers by key, such as a classifier's probabilities. Results share their keys.
struct Dictionary {
  std::shared_ptr<const Sequence> keys;
  std::vector<double> values;
};

/// One input or output of a model.
using Feature = std::variant<Array, Image, int64_t, double, std::string, Dictionary, Sequence>;
using Features = std::map<std::string, Feature, std::less<>>;

/// Shapes by input name; a picture's is (height, width).
using Shapes = std::map<std::string, Shape, std::less<>>;

}  // namespace pippin
