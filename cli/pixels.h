#pragma once

#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::cli {

inline uint8_t* row_at(const Image& image, int64_t y) {
  return static_cast<uint8_t*>(image.data) + y * image.row_bytes;
}

/// 1 or 3: alpha is not counted.
int channels_of(const Image& image);

/// The pixels in place, as (height, width, channels) in RGB order.
Array as_array(const Image& image);

/// A row of any picture as gray or RGB bytes, in place or in `buffer`.
uint8_t* plain_row(const Image& image, int64_t y, std::vector<uint8_t>& buffer);

// These take gray or RGB pictures, and return the same pixels if nothing would change.

/// Undoes one of EXIF's eight orientations.
Image upright(const Image& image, int orientation);
Image with_channels(const Image& image, int channels);
/// With a triangle filter as wide as the reduction, which Pillow calls bilinear.
Image resized(const Image& image, int64_t width, int64_t height);

/// Makes a picture of (height, width, channels) numbers, where `white` is full brightness.
Image to_picture(const ArrayView& array, double white);
/// The reverse: float32, and dense with the channels first or last.
Array to_numbers(const Image& image, double white, bool channels_first);

}  // namespace pippin::cli
