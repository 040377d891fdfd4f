#pragma once

#include "pippin/description.h"
#include "pippin/feature.h"

// Plain work on the caller's strided memory.
namespace pippin::runtime {

/// The bytes of a dense array. Throws `InputError` for a negative or absurd size.
int64_t dense_bytes(DType dtype, const Shape& shape);

/// An array, or a number as an array of rank zero; else nothing.
std::optional<ArrayView> numbers_of(const Feature& feature);

bool is_dense(const ArrayView& view);

/// The block of `sizes` that starts at `begin`, or at zero.
ArrayView block_of(ArrayView view, const Shape& sizes, const Shape& begin = {});

/// Copies between host arrays of one shape and any types. Floats round to integers and saturate.
void copy_array(const ArrayView& from, const ArrayView& to);
void fill_array(const ArrayView& view, double value);

/// The first element that is not a whole number in [min, max], if there is one.
std::optional<double> first_outside(const ArrayView& view, double min, double max);

/// Whether the address ranges of two arrays meet.
bool overlap(const ArrayView& a, const ArrayView& b);
/// Whether two indices may reach the same element.
bool overlaps_itself(const ArrayView& view);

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
