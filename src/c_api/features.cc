#include "base/fail.h"
#include "c_api/handles.h"
#include "runtime/checks.h"

namespace pippin::c_api {
namespace {

using Strings = std::vector<std::string>;

static_assert(PIPPIN_MAX_RANK == kMaxRank);
static_assert(PIPPIN_BOOL == static_cast<int>(DType::boolean));
static_assert(PIPPIN_ABGR == static_cast<int>(PixelFormat::abgr));
static_assert(PIPPIN_SEQUENCE == static_cast<int>(FeatureKind::sequence));

// C lets an enumeration hold any integer, which C++ may not read as one.
template <class Enumeration>
uint8_t checked(const Enumeration& value, Enumeration last, const char* what) {
  const auto number = std::bit_cast<int>(value);
  require<InputError>(number >= 0 && number <= static_cast<int>(last), "there is no {} {}", what,
                      number);
  return static_cast<uint8_t>(number);
}

Sequence sequence_from(const pippin_list& list) {
  if (list.count == 0) return {};
  if (list.strings == nullptr) {
    return std::vector(needed(list.integers, "a list's items"), list.integers + list.count);
  }
  Strings strings;
  for (const char* text : std::span(list.strings, list.count)) {
    strings.emplace_back(needed(text, "a string"));
  }
  return strings;
}

Feature feature_from(const pippin_feature& feature) {
  switch (FeatureKind{checked(feature.kind, PIPPIN_SEQUENCE, "feature kind")}) {
    case FeatureKind::array:
      return from_c(feature.array);
    case FeatureKind::image: {
      const pippin_image& image = feature.image;
      return Image::wrap(image.data,
                         PixelFormat{checked(image.format, PIPPIN_ABGR, "pixel format")},
                         image.width, image.height, image.row_bytes);
    }
    case FeatureKind::int64:
      return feature.integer;
    case FeatureKind::real:
      return feature.real;
    case FeatureKind::string:
      return std::string(needed(feature.string, "a string"));
    case FeatureKind::dictionary: {
      const auto& [keys, values] = feature.dictionary;
      if (keys.count > 0) needed(values, "a dictionary's values");
      return Dictionary{std::make_shared<const Sequence>(sequence_from(keys)),
                        {values, values + keys.count}};
    }
    case FeatureKind::sequence:
      break;
  }
  return sequence_from(feature.sequence);
}

pippin_list list_of(const Sequence& sequence, std::vector<const char*>& pointers) {
  if (const auto* integers = std::get_if<std::vector<int64_t>>(&sequence)) {
    return {integers->size(), nullptr, integers->data()};
  }
  pointers.clear();
  for (const std::string& text : std::get<Strings>(sequence)) pointers.push_back(text.c_str());
  return {pointers.size(), pointers.data(), nullptr};
}

pippin_feature get(pippin_features& handle, std::string_view name) {
  const auto found = handle.features.find(name);
  require<FeatureNameError>(found != handle.features.end(), "there is no feature '{}'", name);
  const Feature& feature = found->second;
  pippin_feature result{.kind = static_cast<pippin_kind>(feature.index())};
  if (const auto* array = std::get_if<Array>(&feature)) {
    result.array = {array->data, static_cast<pippin_dtype>(array->dtype), array->shape.rank()};
    result.array.on_gpu = array->device == Device::gpu ? 1 : 0;
    std::ranges::copy(array->shape, result.array.shape);
    std::ranges::copy(array->strides, result.array.strides);
  } else if (const auto* image = std::get_if<Image>(&feature)) {
    result.image = {image->data, static_cast<pippin_pixel_format>(image->format), image->width,
                    image->height, image->row_bytes};
  } else if (const auto* integer = std::get_if<int64_t>(&feature)) {
    result.integer = *integer;
  } else if (const auto* real = std::get_if<double>(&feature)) {
    result.real = *real;
  } else if (const auto* text = std::get_if<std::string>(&feature)) {
    result.string = text->c_str();
  } else if (const auto* dictionary = std::get_if<Dictionary>(&feature)) {
    result.dictionary = {list_of(*dictionary->keys, handle.pointers[found->first]),
                         dictionary->values.data()};
  } else {
    result.sequence = list_of(std::get<Sequence>(feature), handle.pointers[found->first]);
  }
  return result;
}

}  // namespace

Array from_c(const pippin_array& array) {
  require<InputError>(array.rank >= 0 && array.rank <= kMaxRank, "an array can't have {} axes",
                      array.rank);
  const Shape strides(std::span(array.strides, array.rank));
  Array result = Array::wrap(array.data, DType{checked(array.dtype, PIPPIN_BOOL, "element type")},
                             Shape(std::span(array.shape, array.rank)));
  if (strides != Shape::filled(array.rank, 0)) result.strides = strides;
  result.device = array.on_gpu != 0 ? Device::gpu : Device::cpu;
  return result;
}

}  // namespace pippin::c_api

using namespace pippin::c_api;

pippin_status pippin_features_create(pippin_features** features) {
  return create(features, [] { return pippin::Features{}; });
}

void pippin_features_destroy(pippin_features* features) { delete features; }

pippin_status pippin_features_set(pippin_features* features, const char* name,
                                  const pippin_feature* feature) {
  return guarded([&] {
    const std::string_view key = needed(name, "the name");
    pippin::Feature value = feature_from(*needed(feature, "the feature"));
    pippin::runtime::check_memory(key, value);
    pippin::Features& map = needed(features, "the features")->features;
    // Pointing a name at the next frame allocates nothing.
    const auto found = map.find(key);
    (found != map.end() ? found->second : map[std::string(key)]) = std::move(value);
  });
}

pippin_status pippin_features_get(pippin_features* features, const char* name,
                                  pippin_feature* feature) {
  return guarded([&] {
    *needed(feature, "the result") =
        get(*needed(features, "the features"), needed(name, "the name"));
  });
}

void pippin_features_clear(pippin_features* features) {
  if (features != nullptr) *features = {};
}
