#include <unordered_map>

#include "convert.h"
#include "pippin/error.h"
#include "pippin/text.h"

namespace pippin::python {
namespace {

using Strings = std::vector<std::string>;

nb::object helper(const char* name) { return nb::module_::import_("pippin._convert").attr(name); }

[[noreturn]] void refuse(const FeatureDescription& input, nb::handle value) {
  throw InputError("input '" + input.name + "': expected " + describe(input) + ", got " +
                   (value.is_none() ? "None" : nb::inst_name(value).c_str()));
}

std::optional<std::string_view> text_of(nb::handle value) {
  if (nb::isinstance<nb::bytes>(value)) {
    return std::string_view(PyBytes_AS_STRING(value.ptr()), PyBytes_GET_SIZE(value.ptr()));
  }
  if (!nb::isinstance<nb::str>(value)) return std::nullopt;
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(value.ptr(), &size);
  if (text == nullptr) throw nb::python_error();
  return std::string_view(text, size);
}

template <class T>
T item_of(nb::handle value, const FeatureDescription& input) {
  if constexpr (std::is_same_v<T, std::string>) {
    if (const auto text = text_of(value)) return std::string(*text);
  } else if (T number{}; !text_of(value) && nb::try_cast(value, number)) {
    return number;
  }
  throw InputError("input '" + input.name + "': expected " + describe(input) + ", but it holds " +
                   nb::repr(value).c_str());
}

Sequence to_sequence(nb::handle items, const FeatureDescription& input) {
  const auto collect = [&]<class T>(std::vector<T> list) {
    for (const nb::handle item : items) list.push_back(item_of<T>(item, input));
    return Sequence(std::move(list));
  };
  return input.string_keys ? collect(Strings{}) : collect(std::vector<int64_t>{});
}

Dictionary to_dictionary(nb::handle mapping, const FeatureDescription& input) {
  if (!nb::hasattr(mapping, "keys")) refuse(input, mapping);
  const auto entries = to_dict(mapping);
  Dictionary result{std::make_shared<const Sequence>(to_sequence(entries, input)), {}};
  for (const auto [key, value] : entries) result.values.push_back(item_of<double>(value, input));
  return result;
}

Image to_image(nb::handle value, const FeatureDescription& feature, const Use& use) {
  const nb::object parts =
      helper("as_pixels")(value, to_str(feature.name), feature.color <= ColorSpace::gray_float16,
                          use.kind != Use::input);
  const Array pixels = to_array(parts[0], feature.name, use);
  Image image = Image::wrap(
      pixels.data, PixelFormat{nb::cast<uint8_t>(parts[1])}, pixels.shape[1], pixels.shape[0],
      pixels.shape[0] > 1 ? pixels.strides[0] * int64_t(size_of(pixels.dtype)) : 0);
  image.owner = pixels.owner;
  return image;
}

nb::object image_to_python(const Image& image) {
  const auto pixel = static_cast<int64_t>(size_of(image.format));
  Array bytes = Array::wrap(image.data, DType::uint8, {image.height, image.width, pixel},
                            {image.row_bytes, pixel, 1});
  bytes.owner = image.owner;
  return helper("to_pil")(to_numpy(bytes), to_str(to_string(image.format)));
}

nb::list to_list(const Sequence& sequence) {
  nb::list list;
  if (const auto* strings = std::get_if<Strings>(&sequence)) {
    for (const std::string& text : *strings) list.append(to_str(text));
  } else {
    for (const int64_t number : std::get<std::vector<int64_t>>(sequence)) list.append(number);
  }
  return list;
}

// A column of labels has few different ones, so each is made once.
nb::list strings_to_python(const Strings& strings) {
  std::unordered_map<std::string_view, nb::object> made;
  nb::list list;
  for (const std::string& text : strings) {
    nb::object& object = made[text];
    if (!object.is_valid()) object = to_str(text);
    list.append(object);
  }
  return list;
}

}  // namespace

nb::str to_str(std::string_view text) {
  PyObject* object = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (object == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(object);
}

nb::dict to_dict(nb::handle mapping) {
  nb::dict copy;
  copy.update(mapping);
  return copy;
}

Feature to_feature(nb::handle value, const FeatureDescription& feature, const Use& use) {
  if (feature.kind == FeatureKind::image) return to_image(value, feature, use);
  if (use.kind == Use::output) return to_array(value, feature.name, use);
  if (feature.kind == FeatureKind::dictionary) return to_dictionary(value, feature);
  if (const auto text = text_of(value)) return std::string(*text);
  if (value.is_none() || feature.kind == FeatureKind::string) refuse(feature, value);
  if (feature.kind == FeatureKind::sequence) {
    if (!nb::isinstance<nb::iterable>(value)) refuse(feature, value);
    return to_sequence(value, feature);
  }
  if (PyFloat_Check(value.ptr())) return PyFloat_AS_DOUBLE(value.ptr());
  if (int64_t number = 0; PyLong_Check(value.ptr()) && nb::try_cast(value, number)) return number;
  return to_array(value, feature.name, use);
}

nb::object to_python(const Feature& feature) {
  if (const auto* array = std::get_if<Array>(&feature)) return to_numpy(*array);
  if (const auto* image = std::get_if<Image>(&feature)) return image_to_python(*image);
  if (const auto* integer = std::get_if<int64_t>(&feature)) return nb::int_(*integer);
  if (const auto* real = std::get_if<double>(&feature)) return nb::float_(*real);
  if (const auto* text = std::get_if<std::string>(&feature)) return to_str(*text);
  if (const auto* sequence = std::get_if<Sequence>(&feature)) return to_list(*sequence);
  const auto& dictionary = std::get<Dictionary>(feature);
  nb::dict result;
  if (!dictionary.keys) return result;
  auto value = dictionary.values.begin();
  for (const nb::handle key : to_list(*dictionary.keys)) result[key] = *value++;
  return result;
}

Features to_features(nb::handle values, const std::vector<FeatureDescription>& declared,
                     const Use& use) {
  const bool is_dict = nb::isinstance<nb::dict>(values);
  if (!is_dict && !nb::hasattr(values, "keys")) {
    throw InputError(std::string("expected a dictionary by feature name, got ") +
                     nb::inst_name(values).c_str());
  }
  Features features;
  for (const auto [key, value] : is_dict ? nb::borrow<nb::dict>(values) : to_dict(values)) {
    const std::optional<std::string_view> text = text_of(key);
    std::string name(text ? *text : nb::repr(key).c_str());
    // Tables have many inputs, which mostly come in order.
    auto found = declared.begin() + std::min(features.size(), declared.size());
    if (found == declared.end() || found->name != name) {
      found = std::ranges::find(declared, name, &FeatureDescription::name);
    }
    if (found == declared.end()) {
      features.try_emplace(std::move(name));  // The runtime words the error.
    } else if (!value.is_none()) {
      features.emplace(std::move(name), to_feature(value, *found, use));
    }
  }
  return features;
}

nb::dict to_python(const Features& features, const std::vector<FeatureDescription>& declared) {
  nb::dict result;
  for (const FeatureDescription& feature : declared) {
    result[to_str(feature.name)] = to_python(features.at(feature.name));
  }
  return result;
}

Column to_column(nb::handle column, const FeatureDescription& feature) {
  if (!nb::isinstance<nb::list>(column)) return to_array(column, feature.name);
  Strings strings;
  std::vector<Feature> features;
  for (const nb::handle item : column) {
    try {
      Feature value = to_feature(item, feature);
      if (feature.kind == FeatureKind::string) {
        strings.push_back(std::get<std::string>(std::move(value)));
      } else {
        features.push_back(std::move(value));
      }
    } catch (const InputError& error) {
      throw InputError("row " + std::to_string(strings.size() + features.size()) + ": " +
                       error.what());
    }
  }
  if (feature.kind == FeatureKind::string) return strings;
  return features;
}

nb::object to_python(const Column& column) {
  if (const auto* array = std::get_if<Array>(&column)) return to_numpy(*array);
  if (const auto* strings = std::get_if<Strings>(&column)) return strings_to_python(*strings);
  if (const auto* dictionaries = std::get_if<DictionaryColumn>(&column)) {
    return nb::make_tuple(to_list(*dictionaries->keys), to_numpy(dictionaries->values));
  }
  nb::list list;
  for (const Feature& feature : std::get<std::vector<Feature>>(column))
    list.append(to_python(feature));
  return list;
}

}  // namespace pippin::python
