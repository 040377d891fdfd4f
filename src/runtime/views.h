#pragma once

#include "base/arrays.h"
#include "pippin/description.h"
#include "pippin/feature.h"

// Features as strided memory.
namespace pippin::runtime {

/// The bytes of a dense array. Throws `InputError` for a negative or absurd size.
int64_t dense_bytes(DType dtype, const Shape& shape);

/// An array, or a number as an array of rank zero; else nothing.
std::optional<ArrayView> numbers_of(const Feature& feature);

/// Sets each element of a host array.
void fill_array(const ArrayView& view, double value);

struct PixelLayout {
  std::string_view name;
  int bytes;
  int red;    ///< Its byte in the pixel.
  int step;   ///< From red to green, and from green to blue; zero for gray.
  int alpha;  ///< Its byte, or -1.
};

const PixelLayout& layout_of(PixelFormat format);

constexpr bool is_gray(ColorSpace color) { return color <= ColorSpace::gray_float16; }

/// The pixels as (1, channels, height, width), with the channels in the order of `color`.
ArrayView planes_of(const Image& image, ColorSpace color);

/// Sets the alpha bytes, if there are any, to 255.
void make_opaque(const Image& image);

}  // namespace pippin::runtime
