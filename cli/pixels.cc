#include "pixels.h"

#include <cmath>
#include <numeric>

#include "arrays.h"

namespace pippin::cli {
namespace {

uint8_t to_byte(double value) { return value > 0 ? std::lrint(std::min(value, 255.0)) : 0; }

/// The source pixels that make one pixel of a resized axis.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;
};

Taps taps_for(int64_t index, int64_t before, int64_t after) {
  const double scale = static_cast<double>(before) / static_cast<double>(after);
  const double reach = std::max(scale, 1.0);
  const double center = (static_cast<double>(index) + 0.5) * scale - 0.5;
  Taps taps{std::max<int64_t>(std::lround(std::ceil(center - reach)), 0)};
  for (int64_t at = taps.first; at < before && static_cast<double>(at) < center + reach; ++at) {
    taps.weights.push_back(
        static_cast<float>(1 - std::abs(static_cast<double>(at) - center) / reach));
  }
  const float total = std::accumulate(taps.weights.begin(), taps.weights.end(), 0.0F);
  for (float& weight : taps.weights) weight /= total;
  return taps;
}

}  // namespace

int channels_of(const Image& image) {
  return image.format == PixelFormat::gray || image.format == PixelFormat::gray_float16 ? 1 : 3;
}

Array as_array(const Image& image) {
  using enum PixelFormat;
  const PixelFormat format = image.format;
  const DType dtype = format == gray_float16 ? DType::float16 : DType::uint8;
  const auto bytes = static_cast<int64_t>(size_of(dtype));
  const bool reversed = format == bgr || format == bgra || format == abgr;
  const int red = (format == argb || format == abgr ? 1 : 0) + (reversed ? 2 : 0);
  Array array = Array::wrap(
      row_at(image, 0) + red, dtype, {image.height, image.width, channels_of(image)},
      {image.row_bytes / bytes, static_cast<int64_t>(size_of(format)) / bytes, reversed ? -1 : 1});
  array.owner = image.owner;
  return array;
}

uint8_t* plain_row(const Image& image, int64_t y, std::vector<uint8_t>& buffer) {
  if (image.format == PixelFormat::gray || image.format == PixelFormat::rgb)
    return row_at(image, y);
  const Array pixels = as_array(image);
  buffer.resize(image.width * pixels.shape[2]);
  uint8_t* to = buffer.data();
  for (int64_t x = 0; x < image.width; ++x) {
    const int64_t at = y * pixels.strides[0] + x * pixels.strides[1];
    if (pixels.dtype == DType::float16) {
      *to++ = to_byte(element_at(pixels, at));
    } else {
      for (int channel = 0; channel < 3; ++channel)
        *to++ = pixels.as<uint8_t>()[at + channel * pixels.strides[2]];
    }
  }
  return buffer.data();
}

Image upright(const Image& image, int orientation) {
  if (orientation < 2 || orientation > 8) return image;
  Array view = as_array(image);
  const auto flip = [&](int axis) {
    view.data = view.as<uint8_t>() + (view.shape[axis] - 1) * view.strides[axis];
    view.strides[axis] = -view.strides[axis];
  };
  if (orientation >= 5) {
    std::swap(view.shape[0], view.shape[1]);
    std::swap(view.strides[0], view.strides[1]);
  }
  const int flips = (orientation - 1) % 4;
  if (flips == 1 || flips == 2) flip(1);
  if (flips >= 2) flip(0);
  return to_picture(view, 255);
}

Image with_channels(const Image& image, int channels) {
  if (channels_of(image) == channels) return image;
  const Image result =
      Image::empty(channels == 1 ? PixelFormat::gray : PixelFormat::rgb, image.width, image.height);
  for (int64_t y = 0; y < image.height; ++y) {
    const uint8_t* from = row_at(image, y);
    uint8_t* to = row_at(result, y);
    for (int64_t x = 0; x < image.width; ++x) {
      if (channels == 3) {
        std::fill_n(to + 3 * x, 3, from[x]);
      } else {  // The luma of ITU-R BT.601.
        to[x] = (299 * from[3 * x] + 587 * from[3 * x + 1] + 114 * from[3 * x + 2] + 500) / 1000;
      }
    }
  }
  return result;
}

Image resized(const Image& image, int64_t width, int64_t height) {
  if (width == image.width && height == image.height) return image;
  const int channels = channels_of(image);
  const Image result = Image::empty(image.format, width, height);
  std::vector<Taps> across;
  for (int64_t x = 0; x < width; ++x) across.push_back(taps_for(x, image.width, width));
  std::vector<float> blend(image.width * channels);

  for (int64_t y = 0; y < height; ++y) {
    std::ranges::fill(blend, 0.0F);
    const Taps down = taps_for(y, image.height, height);
    for (int64_t source = down.first; const float weight : down.weights) {
      const uint8_t* from = row_at(image, source++);
      for (float& sum : blend) sum += weight * static_cast<float>(*from++);
    }
    uint8_t* to = row_at(result, y);
    for (const Taps& taps : across) {
      for (int channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (int64_t x = taps.first; const float weight : taps.weights)
          sum += weight * blend[x++ * channels + channel];
        *to++ = to_byte(sum);
      }
    }
  }
  return result;
}

Image to_picture(const ArrayView& array, double white) {
  const int64_t width = array.shape[1];
  const int64_t channels = array.shape[2];
  const Image image =
      Image::empty(channels == 1 ? PixelFormat::gray : PixelFormat::rgb, width, array.shape[0]);
  const bool bytes = array.dtype == DType::uint8 && white == 255;
  for (int64_t y = 0; y < image.height; ++y) {
    uint8_t* to = row_at(image, y);
    for (int64_t x = 0; x < width; ++x) {
      for (int channel = 0; channel < channels_of(image); ++channel) {
        const int64_t at = y * array.strides[0] + x * array.strides[1] + channel * array.strides[2];
        *to++ = bytes ? static_cast<uint8_t*>(array.data)[at]
                      : to_byte(element_at(array, at) * 255 / white);
      }
    }
  }
  return image;
}

Array to_numbers(const Image& image, double white, bool channels_first) {
  Array pixels = as_array(image);
  if (channels_first) {
    std::rotate(pixels.shape.begin(), pixels.shape.begin() + 2, pixels.shape.end());
    std::rotate(pixels.strides.begin(), pixels.strides.begin() + 2, pixels.strides.end());
  }
  const Array numbers = Array::empty(DType::float32, pixels.shape);
  auto* to = numbers.as<float>();
  for_each_offset(pixels, [&](int64_t at) {
    *to++ = static_cast<float>(pixels.as<uint8_t>()[at] * white / 255);
  });
  return numbers;
}

}  // namespace pippin::cli
