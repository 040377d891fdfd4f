#include "examples.h"

#include <cmath>
#include <cstring>

namespace pippin::fuzz {
namespace {

// Larger work is no more telling, and would only be slow.
constexpr double kMostElements = 1 << 14;

Shape shape_of(const FeatureDescription& input, bool odd) {
  if (odd && !input.shapes.empty()) return input.shapes.back();
  if (!odd || input.ranges.empty()) return input.shape.value_or(Shape{4, 4});
  Shape shape;
  for (const SizeRange& range : input.ranges) {
    shape.push_back(std::min(range.min + 3, range.max.value_or(INT64_MAX)));
  }
  return shape;
}

Array array_of(const Shape& shape, bool odd) {
  constexpr std::array kOdd{-1.0F, 7.0F, 0.5F, 3e9F, NAN, -INFINITY, -40.0F};
  const Array array = Array::empty(DType::float32, shape);
  const std::span values(array.as<float>(), shape.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = odd ? kOdd[i % kOdd.size()] : static_cast<float>((i + 1) % 3);
  }
  return array;
}

Image picture_of(ColorSpace color, const Shape& shape) {
  const PixelFormat format = color == ColorSpace::gray           ? PixelFormat::gray
                             : color == ColorSpace::gray_float16 ? PixelFormat::gray_float16
                                                                 : PixelFormat::rgb;
  const Image image = Image::empty(format, shape[1], shape[0]);
  std::memset(image.data, 7, image.row_bytes * image.height);
  return image;
}

Feature example_of(const FeatureDescription& input, const Shape& shape, bool odd) {
  const auto keys = input.string_keys ? Sequence(std::vector<std::string>{"a", odd ? "" : "b"})
                                      : Sequence(std::vector<int64_t>{0, odd ? INT64_MIN : 1});
  switch (input.kind) {
    case FeatureKind::array:
      return array_of(shape, odd);
    case FeatureKind::image:
      return picture_of(input.color, shape);
    case FeatureKind::string:
      return std::string(odd ? "" : "a");
    case FeatureKind::dictionary:
      return Dictionary{std::make_shared<const Sequence>(keys), {1, odd ? NAN : 2}};
    case FeatureKind::sequence:
      return keys;
    case FeatureKind::real:
      return odd ? -1e300 : 0.5;
    default:
      return odd ? INT64_MAX : int64_t{1};
  }
}

}  // namespace

std::optional<Features> example_inputs(const ModelDescription& model, bool odd) {
  Features inputs;
  for (const FeatureDescription& input : model.inputs) {
    if (odd && input.optional) continue;
    const Shape shape = shape_of(input, odd);
    double elements = 1;
    for (const int64_t size : shape) elements *= static_cast<double>(std::max<int64_t>(size, 1));
    if (elements > kMostElements) return std::nullopt;
    inputs.emplace(input.name, example_of(input, shape, odd));
  }
  return inputs;
}

}  // namespace pippin::fuzz
