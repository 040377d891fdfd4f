#include "runtime/views.h"

#include <array>

#include "base/fail.h"
#include "graph/type.h"

namespace pippin::runtime {

int64_t dense_bytes(DType dtype, const Shape& shape) {
  int64_t bound = 1;
  for (const int64_t size : shape) {
    require<InputError>(size >= 0, "the shape {} has a negative size", shape);
    const bool overflowed = __builtin_mul_overflow(bound, std::max<int64_t>(size, 1), &bound);
    require<InputError>(!overflowed && bound <= graph::kMaxElements,
                        "the shape {} has more than {} elements", shape, graph::kMaxElements);
  }
  return shape.elements() * static_cast<int64_t>(size_of(dtype));
}

std::optional<ArrayView> numbers_of(const Feature& feature) {
  if (const auto* array = std::get_if<Array>(&feature)) return *array;
  if (const auto* real = std::get_if<double>(&feature)) {
    return ArrayView{const_cast<double*>(real), DType::float64};
  }
  if (const auto* integer = std::get_if<int64_t>(&feature)) {
    return ArrayView{const_cast<int64_t*>(integer), DType::int64};
  }
  return std::nullopt;
}

void fill_array(const ArrayView& view, double value) {
  if (value == 0 && is_dense(view)) {
    std::fill_n(static_cast<std::byte*>(view.data), dense_bytes(view.dtype, view.shape),
                std::byte{});
    return;
  }
  copy_array({&value, DType::float64, view.shape, Shape::filled(view.shape.rank(), 0)}, view);
}

const PixelLayout& layout_of(PixelFormat format) {
  static constexpr std::array<PixelLayout, 8> kLayouts{{{"gray", 1, 0, 0, -1},
                                                        {"gray_float16", 2, 0, 0, -1},
                                                        {"rgb", 3, 0, 1, -1},
                                                        {"bgr", 3, 2, -1, -1},
                                                        {"rgba", 4, 0, 1, 3},
                                                        {"bgra", 4, 2, -1, 3},
                                                        {"argb", 4, 1, 1, 0},
                                                        {"abgr", 4, 3, -1, 0}}};
  const auto index = static_cast<size_t>(format);
  require<InputError>(index < kLayouts.size(), "there is no pixel format {}", index);
  return kLayouts[index];
}

ArrayView planes_of(const Image& image, ColorSpace color) {
  const PixelLayout& layout = layout_of(image.format);
  const bool half = image.format == PixelFormat::gray_float16;
  const int element = half ? 2 : 1;
  const bool blue_first = color == ColorSpace::bgr;
  return {static_cast<std::byte*>(image.data) + layout.red + (blue_first ? 2 * layout.step : 0),
          half ? DType::float16 : DType::uint8,
          {1, is_gray(color) ? 1 : 3, image.height, image.width},
          {0, blue_first ? -layout.step : layout.step, image.row_bytes / element,
           layout.bytes / element}};
}

void make_opaque(const Image& image) {
  const int alpha = layout_of(image.format).alpha;
  if (alpha < 0) return;
  for (int64_t y = 0; y < image.height; ++y) {
    uint8_t* row = static_cast<uint8_t*>(image.data) + y * image.row_bytes + alpha;
    for (int64_t x = 0; x < image.width; ++x) row[4 * x] = 255;
  }
}

}  // namespace pippin::runtime
