#include "pippin/feature.h"

#include "base/buffer.h"
#include "base/fail.h"
#include "runtime/views.h"

namespace pippin {
namespace {

std::shared_ptr<void> allocate(int64_t bytes) {
  const auto buffer = std::make_shared<Buffer>(bytes);
  return {buffer, buffer->data()};
}

}  // namespace

Array Array::empty(DType dtype, const Shape& shape) {
  std::shared_ptr<void> memory = allocate(runtime::dense_bytes(dtype, shape));
  Array array = wrap(memory.get(), dtype, shape);
  array.owner = std::move(memory);
  return array;
}

Array Array::wrap(const void* data, DType dtype, const Shape& shape) {
  runtime::dense_bytes(dtype, shape);
  return wrap(data, dtype, shape, dense_strides(shape));
}

Array Array::wrap(const void* data, DType dtype, const Shape& shape, const Shape& strides) {
  require<InputError>(strides.rank() == shape.rank(), "the strides {} don't suit the shape {}",
                      strides, shape);
  return {{const_cast<void*>(data), dtype, shape, strides}, nullptr};
}

size_t size_of(PixelFormat format) { return runtime::layout_of(format).bytes; }
std::string_view to_string(PixelFormat format) { return runtime::layout_of(format).name; }

Image Image::empty(PixelFormat format, int64_t width, int64_t height) {
  const auto pixel_bytes = static_cast<int64_t>(size_of(format));
  std::shared_ptr<void> memory =
      allocate(runtime::dense_bytes(DType::uint8, {height, width, pixel_bytes}));
  Image image = wrap(memory.get(), format, width, height);
  image.owner = std::move(memory);
  return image;
}

Image Image::wrap(const void* data, PixelFormat format, int64_t width, int64_t height,
                  int64_t row_bytes) {
  const auto pixel_bytes = static_cast<int64_t>(size_of(format));
  runtime::dense_bytes(DType::uint8, {height, width, pixel_bytes});
  if (row_bytes == 0) row_bytes = width * pixel_bytes;
  return {const_cast<void*>(data), format, width, height, row_bytes, nullptr};
}

}  // namespace pippin
