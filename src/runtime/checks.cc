#include "runtime/checks.h"

#include <fmt/ranges.h>

#include <limits>

#include "base/fail.h"
#include "pippin/text.h"
#include "runtime/views.h"

namespace pippin::runtime {
namespace {

std::optional<ArrayView> memory_of(const Feature& feature) {
  if (const auto* array = std::get_if<Array>(&feature)) return *array;
  const auto* image = std::get_if<Image>(&feature);
  if (image == nullptr) return std::nullopt;
  const auto row = image->width * static_cast<int64_t>(size_of(image->format));
  return ArrayView{image->data, DType::uint8, {image->height, row}, {image->row_bytes, 1}};
}

bool is_aligned(const void* data, size_t size) {
  return (reinterpret_cast<uintptr_t>(data) & (size - 1)) == 0;
}

}  // namespace

size_t index_of(std::span<const FeatureDescription> features, std::string_view name,
                std::string_view role) {
  const auto found = std::ranges::find(features, name, &FeatureDescription::name);
  if (found != features.end()) return found - features.begin();
  std::vector<std::string> names;
  for (const FeatureDescription& feature : features) names.push_back("'" + feature.name + "'");
  fail<FeatureNameError>("the model has no {} '{}'; it has {}", role, name,
                         names.empty() ? "none" : fmt::to_string(fmt::join(names, ", ")));
}

void refuse_missing(const FeatureDescription& input) {
  fail<FeatureNameError>("input '{}' is missing: expected {}", input.name, describe(input));
}

void refuse_input(const FeatureDescription& input, std::string_view given) {
  fail<InputError>("input '{}': expected {}, got {}", input.name, describe(input), given);
}

void refuse_input(const FeatureDescription& input, const Feature& given) {
  refuse_input(input, std::string_view(describe_value(given)));
}

std::string describe_value(const Feature& feature) {
  FeatureDescription description{.kind = static_cast<FeatureKind>(feature.index())};
  if (const auto* array = std::get_if<Array>(&feature)) {
    description.dtype = array->dtype;
    description.shape = array->shape;
  } else if (const auto* image = std::get_if<Image>(&feature)) {
    return fmt::format("{} picture {}x{}", to_string(image->format), image->width, image->height);
  } else if (const auto* dictionary = std::get_if<Dictionary>(&feature)) {
    description.string_keys = dictionary->keys && dictionary->keys->index() == 1;
  } else if (const auto* sequence = std::get_if<Sequence>(&feature)) {
    description.string_keys = sequence->index() == 1;
  }
  return describe(description);
}

bool is_flexible(const FeatureDescription& feature) {
  return !feature.shapes.empty() || !feature.ranges.empty() || !feature.shape;
}

bool allows_shape(const FeatureDescription& feature, const Shape& shape) {
  if (feature.shape == shape) return true;
  if (!feature.shapes.empty()) return std::ranges::count(feature.shapes, shape) > 0;
  if (feature.ranges.empty()) return !feature.shape;
  return std::ranges::equal(shape, feature.ranges, [](int64_t size, const SizeRange& range) {
    return size >= range.min && size <= range.max.value_or(size);
  });
}

bool allows_with_leading_axes(const FeatureDescription& feature, const Shape& shape) {
  const int rank = shape.rank();
  if (rank > 5 || shape.elements() == 0) return false;
  for (int leading = 0; leading <= 2 && leading < rank; ++leading) {
    const Shape rest(std::span(shape.begin() + leading, shape.end()));
    if (allows_shape(feature, rest)) return true;
    // A vector is held as (C, 1, 1), and may come so.
    if (rest.rank() == 3 && rest.elements() == rest[0] && allows_shape(feature, {rest[0]})) {
      return true;
    }
  }
  return false;
}

std::optional<Shape> smallest_shape(const FeatureDescription& feature) {
  if (!feature.shapes.empty()) return std::ranges::min(feature.shapes, {}, &Shape::elements);
  if (feature.ranges.empty()) return feature.shape;
  Shape shape;
  for (const SizeRange& range : feature.ranges) shape.push_back(std::max<int64_t>(range.min, 1));
  return shape;
}

void check_memory(std::string_view name, const Feature& feature) {
  if (const auto* array = std::get_if<Array>(&feature)) {
    require<InputError>(array->strides.rank() == array->shape.rank(),
                        "'{}': the strides {} don't suit the shape {}", name, array->strides,
                        array->shape);
    const bool empty = dense_bytes(array->dtype, array->shape) == 0;
    require<InputError>(array->data != nullptr || empty, "'{}': the data pointer is null", name);
    require<InputError>(is_aligned(array->data, size_of(array->dtype)),
                        "'{}': the data is not aligned to the size of its elements", name);
  } else if (const auto* image = std::get_if<Image>(&feature)) {
    const auto pixel = static_cast<int64_t>(size_of(image->format));
    const bool empty = dense_bytes(DType::uint8, {image->height, image->width, pixel}) == 0;
    require<InputError>(image->data != nullptr && !empty, "'{}': the picture has no pixels", name);
    require<InputError>(std::abs(image->row_bytes) >= image->width * pixel,
                        "'{}': rows of {} bytes can't hold {} pixels of {} bytes", name,
                        image->row_bytes, image->width, pixel);
    require<InputError>(image->format != PixelFormat::gray_float16 ||
                            (is_aligned(image->data, 2) && image->row_bytes % 2 == 0),
                        "'{}': rows of float16 pixels must start at even addresses", name);
  } else if (const auto* dictionary = std::get_if<Dictionary>(&feature)) {
    const size_t keys = dictionary->keys
                            ? std::visit([](auto& list) { return list.size(); }, *dictionary->keys)
                            : 0;
    require<InputError>(keys == dictionary->values.size(),
                        "'{}': the dictionary has {} keys and {} values", name, keys,
                        dictionary->values.size());
  }
}

void check_integers(const FeatureDescription& input, const ArrayView& view) {
  if (input.dtype != DType::int32 || view.dtype != DType::int64 || view.device != Device::cpu) {
    return;
  }
  using Limits = std::numeric_limits<int32_t>;
  if (const auto value = first_outside(view, Limits::min(), Limits::max())) {
    fail<InputError>("input '{}': {} doesn't fit in int32", input.name, *value);
  }
}

void check_buffer(const FeatureDescription& output, const Feature& buffer, const Shape& shape) {
  if (output.kind == FeatureKind::image) {
    const auto* image = std::get_if<Image>(&buffer);
    if (image != nullptr && Shape{image->height, image->width} == shape &&
        (image->format == PixelFormat::gray) == (output.color == ColorSpace::gray) &&
        (image->format == PixelFormat::gray_float16) ==
            (output.color == ColorSpace::gray_float16)) {
      return;
    }
  } else if (const auto* array = std::get_if<Array>(&buffer)) {
    if (array->dtype == output.dtype && array->shape == shape) return;
  }
  const FeatureDescription exact{
      .kind = output.kind, .dtype = output.dtype, .color = output.color, .shape = shape};
  fail<InputError>("output '{}': expected a buffer for {}, got {}", output.name, describe(exact),
                   describe_value(buffer));
}

void check_no_overlap(const Features& inputs, const Features& outputs) {
  for (const auto& [name, output] : outputs) {
    const std::optional<ArrayView> memory = memory_of(output);
    if (!memory) continue;
    require<InputError>(!overlaps_itself(*memory),
                        "output '{}': its strides {} give elements the same address", name,
                        memory->strides);
    for (const Features* others : {&inputs, &outputs}) {
      for (const auto& [other_name, other] : *others) {
        if (&other == &output) break;
        const std::optional<ArrayView> other_memory = memory_of(other);
        require<InputError>(!other_memory || !overlap(*memory, *other_memory),
                            "output '{}' shares memory with {} '{}'; give it a buffer of its own",
                            name, others == &inputs ? "input" : "output", other_name);
      }
    }
  }
}

}  // namespace pippin::runtime
