#include "files/json.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "arrays.h"
#include "pippin/text.h"
#include "pixels.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

using nlohmann::json;

void append(double number, std::string& text) {
  text += std::isfinite(number) ? fmt::to_string(number) : "null";
}
void append(int64_t number, std::string& text) { text += fmt::to_string(number); }
void append(const std::string& value, std::string& text) { text += json_string(value); }

template <class Item>
void append_list(std::string_view brackets, size_t count, std::string& text, Item item) {
  text += brackets.front();
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) text += ", ";
    item(i);
  }
  text += brackets.back();
}

void append(const ArrayView& array, std::string& text, int axis = 0, int64_t offset = 0) {
  if (axis == array.shape.rank()) {
    text += std::isfinite(element_at(array, offset)) ? element_text(array, offset) : "null";
    return;
  }
  append_list("[]", array.shape[axis], text,
              [&](int64_t i) { append(array, text, axis + 1, offset + i * array.strides[axis]); });
}

void append(const Image& image, std::string& text) { append(as_array(image), text); }

void append(const Dictionary& dictionary, std::string& text) {
  append_list("{}", dictionary.values.size(), text, [&](size_t i) {
    text += json_string(key_text(*dictionary.keys, i)) + ": ";
    append(dictionary.values[i], text);
  });
}

void append(const Sequence& sequence, std::string& text) {
  std::visit(
      [&](const auto& list) {
        append_list("[]", list.size(), text, [&](size_t i) { append(list[i], text); });
      },
      sequence);
}

[[noreturn]] void refuse_value(const json& value, std::string_view expected) {
  refuse(
      "expected {}, not {}", expected,
      value.is_structured() ? fmt::format("an {}", value.type_name()) : value.dump().substr(0, 60));
}

double real_from(const json& value) {
  if (value.is_null()) return NAN;
  if (value.is_boolean()) return value.get<bool>() ? 1 : 0;
  if (value.is_string()) return parse_real(value.get_ref<const std::string&>());
  if (!value.is_number()) refuse_value(value, "a number");
  return value.get<double>();
}

int64_t integer_from(const json& value) {
  if (value.is_structured() || value.is_null()) refuse_value(value, "a whole number");
  return parse_integer(value.is_string() ? value.get<std::string>() : value.dump());
}

std::string string_from(const json& value) {
  if (!value.is_string() && !value.is_number()) refuse_value(value, "text");
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void gather(const json& value, const Shape& shape, int axis, std::vector<double>& elements) {
  if (axis == shape.rank()) return elements.push_back(real_from(value));
  if (!value.is_array() || std::ssize(value) != shape[axis])
    refuse("the lists of an array differ in length");
  for (const json& item : value) gather(item, shape, axis + 1, elements);
}

Array array_from(const json& value) {
  Shape shape;
  for (const json* level = &value; level && level->is_array();
       level = level->empty() ? nullptr : &level->front()) {
    shape.push_back(std::ssize(*level));
  }
  std::vector<double> elements;
  gather(value, shape, 0, elements);
  return array_of(std::move(elements), shape.rank() == 0 ? Shape{1} : shape);
}

Sequence sequence_from(const json& value, bool strings) {
  if (!value.is_array()) refuse_value(value, "a list");
  const auto collect = [&](auto convert) {
    std::vector<decltype(convert(value))> list;
    for (const json& item : value) list.push_back(convert(item));
    return Sequence(std::move(list));
  };
  return strings ? collect(string_from) : collect(integer_from);
}

Dictionary dictionary_from(const json& value, bool string_keys) {
  if (!value.is_object()) refuse_value(value, "an object of numbers");
  json keys = json::array();
  Dictionary dictionary;
  for (const auto& entry : value.items()) {
    keys.push_back(entry.key());
    dictionary.values.push_back(real_from(entry.value()));
  }
  dictionary.keys = std::make_shared<const Sequence>(sequence_from(keys, string_keys));
  return dictionary;
}

}  // namespace

std::string json_string(std::string_view text) {
  return json(text).dump(-1, ' ', false, json::error_handler_t::replace);
}

void append_json(const Feature& feature, std::string& text) {
  std::visit([&](const auto& value) { append(value, text); }, feature);
}

void append_json(const Features& features, std::string& text) {
  auto entry = features.begin();
  append_list("{}", features.size(), text, [&](size_t /*index*/) {
    text += json_string(entry->first) + ": ";
    append_json((entry++)->second, text);
  });
}

Feature feature_from_json(const json& value, const FeatureDescription& feature) {
  switch (feature.kind) {
    case FeatureKind::real:
      return real_from(value);
    case FeatureKind::int64:
      return integer_from(value);
    case FeatureKind::string:
      return string_from(value);
    case FeatureKind::array:
      return array_from(value);
    case FeatureKind::dictionary:
      return dictionary_from(value, feature.string_keys);
    case FeatureKind::sequence:
      return sequence_from(value, feature.string_keys);
    default:
      refuse("'{}' is a {}, which only a PNG, JPEG or .npy file can give", feature.name,
             describe(feature));
  }
}

Feature parse_json_feature(std::string_view text, const FeatureDescription& feature) {
  const json value = json::parse(text, nullptr, false);
  if (value.is_discarded())
    refuse("expected JSON for a {}, not '{}'", describe(feature), text.substr(0, 60));
  return feature_from_json(value, feature);
}

}  // namespace pippin::cli
