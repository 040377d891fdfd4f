#include <random>

#include "base/fail.h"
#include "base/half.h"
#include "pippin/check.h"
#include "runtime/checks.h"
#include "runtime/views.h"

namespace pippin {
namespace {

using Random = std::mt19937_64;

float unit(Random& random) { return static_cast<float>(random() >> 40) * 0x1p-24F; }

// 0 and 1 are valid as tokens, indices and masks alike, and a mask needs its first 1.
Array seeded_array(DType dtype, const Shape& shape, Random& random) {
  const Array array = Array::empty(dtype, shape);
  std::array<float, 1024> block{};
  for (int64_t done = 0, size = shape.elements(); done < size; done += std::ssize(block)) {
    const Shape count = {std::min(size - done, std::ssize(block))};
    for (float& value : block)
      value = is_float(dtype) ? unit(random) : static_cast<float>(random() & 1);
    if (done == 0 && !is_float(dtype)) block[0] = 1;
    copy_array({block.data(), DType::float32, count, {1}},
               {array.as<char>() + done * size_of(dtype), dtype, count, {1}});
  }
  return array;
}

Image seeded_picture(ColorSpace color, const Shape& size, Random& random) {
  require<InputError>(size.rank() == 2, "a picture's shape is (height, width), not {}", size);
  const bool half = color == ColorSpace::gray_float16;
  const PixelFormat format = half                      ? PixelFormat::gray_float16
                             : runtime::is_gray(color) ? PixelFormat::gray
                                                       : PixelFormat::rgb;
  const Image image = Image::empty(format, size[1], size[0]);
  if (half) {
    std::generate_n(static_cast<uint16_t*>(image.data), image.height * image.row_bytes / 2,
                    [&] { return float_to_half(unit(random)); });
  } else {
    std::generate_n(static_cast<uint8_t*>(image.data), image.height * image.row_bytes,
                    [&] { return static_cast<uint8_t>(random()); });
  }
  return image;
}

Feature seeded_feature(const FeatureDescription& input, std::optional<Shape> shape,
                       Random& random) {
  const Sequence one_key = input.string_keys ? Sequence(std::vector<std::string>{"a"})
                                             : Sequence(std::vector<int64_t>{0});
  switch (input.kind) {
    case FeatureKind::real:
      return double{unit(random)};
    case FeatureKind::int64:
      return static_cast<int64_t>(random() & 1);
    case FeatureKind::string:
      return std::string("a");
    case FeatureKind::sequence:
      return one_key;
    case FeatureKind::dictionary:
      return Dictionary{std::make_shared<const Sequence>(one_key), {1}};
    default:
      break;
  }
  if (!shape) shape = input.shape ? input.shape : runtime::smallest_shape(input);
  require<InputError>(shape.has_value(), "input '{}' declares no shape, so it must be given",
                      input.name);
  if (input.kind == FeatureKind::image) return seeded_picture(input.color, *shape, random);
  return seeded_array(input.dtype, *shape, random);
}

}  // namespace

Features with_seeded_inputs(const ModelDescription& model, Features given, const Shapes& shapes,
                            uint64_t seed) {
  for (const auto& entry : shapes) runtime::index_of(model.inputs, entry.first, "input");
  Random random(seed);
  for (const FeatureDescription& input : model.inputs) {
    const auto shape = shapes.find(input.name);
    if (given.contains(input.name) || (input.optional && shape == shapes.end())) continue;
    given[input.name] = seeded_feature(
        input, shape == shapes.end() ? std::nullopt : std::optional(shape->second), random);
  }
  return given;
}

}  // namespace pippin
