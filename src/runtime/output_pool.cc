#include "runtime/output_pool.h"

#include "base/buffer.h"
#include "base/fail.h"
#include "pippin/text.h"
#include "runtime/checks.h"
#include "runtime/fork_safe_mutex.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

// The C library recycles smaller blocks itself.
constexpr int64_t kSmallestKept = int64_t{64} << 10;

PixelFormat format_for(ColorSpace color) {
  if (color == ColorSpace::gray) return PixelFormat::gray;
  return color == ColorSpace::gray_float16 ? PixelFormat::gray_float16 : PixelFormat::rgb;
}

}  // namespace

struct OutputPool::Shelf {
  ForkSafeMutex mutex;
  std::vector<Buffer> buffers;  ///< Oldest first. Its capacity is the pool's.

  Buffer take(int64_t bytes) {
    {
      const std::lock_guard lock(mutex);
      const auto found = std::ranges::find(buffers, bytes, &Buffer::size);
      if (found != buffers.end()) {
        Buffer buffer = std::move(*found);
        buffers.erase(found);
        return buffer;
      }
      // The sizes have changed, so the oldest is not likely to be asked for again.
      if (!buffers.empty()) buffers.erase(buffers.begin());
    }
    return Buffer(bytes);
  }

  void put(Buffer buffer) {
    const std::lock_guard lock(mutex);
    if (buffers.size() == buffers.capacity()) buffers.erase(buffers.begin());
    buffers.push_back(std::move(buffer));
  }
};

OutputPool::OutputPool(size_t capacity) : shelf_(std::make_shared<Shelf>()) {
  shelf_->buffers.reserve(std::max<size_t>(capacity, 1));
}

// As the deleter of a result's memory, it also tells that memory from the caller's own.
struct OutputPool::GiveBack {
  std::weak_ptr<Shelf> shelf;

  void operator()(Buffer* dropped) const {
    const std::unique_ptr<Buffer> buffer(dropped);
    if (const auto held = shelf.lock()) held->put(std::move(*buffer));
  }
};

Array OutputPool::allocate(DType dtype, const Shape& shape) const {
  const int64_t bytes = dense_bytes(dtype, shape);
  const bool kept = bytes >= kSmallestKept;
  const std::shared_ptr<Buffer> buffer(new Buffer(kept ? shelf_->take(bytes) : Buffer(bytes)),
                                       GiveBack{kept ? shelf_ : nullptr});
  return {{buffer->data(), dtype, shape, dense_strides(shape)}, buffer};
}

ArrayView OutputPool::prepare(const Target& target, const Shape& shape) const {
  const FeatureDescription& output = *target.description;
  Feature& feature = *target.feature;
  // An earlier result makes way when the shape changes, as a detector's does from call to call.
  const auto may_replace = [&](const auto* held) {
    return !target.is_callers || (held != nullptr && std::get_deleter<GiveBack>(held->owner));
  };
  if (output.kind == FeatureKind::array) {
    const auto* held = std::get_if<Array>(&feature);
    if ((held == nullptr || !held->owner || held->shape != shape) && may_replace(held)) {
      feature = allocate(output.dtype, shape);
    }
    check_buffer(output, feature, shape);
    return std::get<Array>(feature);
  }
  if (output.kind == FeatureKind::image && shape.rank() == 4) {
    const Shape size{shape[2], shape[3]};
    const auto* held = std::get_if<Image>(&feature);
    if ((held == nullptr || Shape{held->height, held->width} != size) && may_replace(held)) {
      const PixelFormat format = format_for(output.color);
      const Array bytes = allocate(DType::uint8, {size[0], size[1], layout_of(format).bytes});
      Image image = Image::wrap(bytes.data, format, size[1], size[0]);
      image.owner = bytes.owner;
      feature = std::move(image);
    }
    check_buffer(output, feature, size);
    const Image& image = std::get<Image>(feature);
    make_opaque(image);
    return planes_of(image, output.color);
  }
  const bool is_real = output.kind == FeatureKind::real;
  if ((!is_real && output.kind != FeatureKind::int64) || shape.elements() != 1) {
    fail("output '{}' is declared as {}, but the model gives an array {}", output.name,
         describe(output), shape);
  }
  if (is_real) return {&feature.emplace<double>(), DType::float64, shape, dense_strides(shape)};
  return {&feature.emplace<int64_t>(), DType::int64, shape, dense_strides(shape)};
}

}  // namespace pippin::runtime
