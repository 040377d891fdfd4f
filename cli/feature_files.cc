#include "feature_files.h"

#include <fmt/ranges.h>
#include <unistd.h>

#include <cmath>
#include <numeric>

#include "arrays.h"
#include "files/json.h"
#include "files/npy.h"
#include "files/picture.h"
#include "pippin/check.h"
#include "pippin/text.h"
#include "pixels.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

using Descriptions = std::span<const FeatureDescription>;

std::string names_of(Descriptions features) {
  std::vector<std::string_view> names;
  for (const FeatureDescription& feature : features) names.push_back(feature.name);
  return fmt::format("'{}'", fmt::join(names, "', '"));
}

Image picture_from_npy(Array array, const InputFile& file) {
  if (array.shape.rank() == 2) {
    array.shape.push_back(1);
    array.strides.push_back(0);
  }
  const int64_t channels = array.shape.rank() == 3 ? array.shape[2] : 0;
  if (array.dtype != DType::uint8 || (channels != 1 && channels != 3 && channels != 4) ||
      array.shape.elements() == 0) {
    refuse("{} holds {} {}, but a picture is uint8 (height, width) or (height, width, 3)",
           file.path(), to_string(array.dtype), array.shape.to_string());
  }
  return to_picture(array, 255);
}

Feature read_file(const InputFile& file, const FeatureDescription& feature,
                  const PictureOptions& options, std::string& note) {
  if (file.peek() == kNpyFirstByte || (extension_of(file.path()) == ".npy")) {
    const Array array = read_npy(file);
    if (feature.kind != FeatureKind::image) return array;
    if (array.dtype == DType::float16 && array.shape.rank() == 2 &&
        array.strides == dense_strides(array.shape)) {
      return Image{array.data,     PixelFormat::gray_float16, array.shape[1],
                   array.shape[0], 2 * array.shape[1],        array.owner};
    }
    return fit_picture(picture_from_npy(array, file), feature, options, note);
  }
  if (extension_of(file.path()) == ".json") {
    try {
      return parse_json_feature(file.read(file.size()), feature);
    } catch (const Error& error) {
      refuse("{}: {}", file.path(), error.what());
    }
  }
  if (feature.kind != FeatureKind::image && !is_picture_name(file.path())) {
    refuse("'{}' is a {}, and {} is no .npy, .json, PNG or JPEG file", feature.name,
           describe(feature), file.path());
  }
  return fit_picture(read_picture(file), feature, options, note);
}

Shape parse_shape(std::string text) {
  std::ranges::replace(text, 'x', ',');
  Shape shape;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(',', start), text.size());
    shape.push_back(parse_integer(text.substr(start, end - start)));
    start = end + 1;
  }
  return shape;
}

std::string summary_of(const Array& array) {
  std::string text = fmt::format("{} {}", to_string(array.dtype), array.shape.to_string());
  if (array.shape.elements() <= 16) {
    append_json(array, text += ' ');
    return text;
  }
  double least = INFINITY;
  double most = -INFINITY;
  double sum = 0;
  int64_t nans = 0;
  for_each_offset(array, [&](int64_t at) {
    const double value = element_at(array, at);
    least = std::min(least, value);
    most = std::max(most, value);
    sum += value;
    nans += std::isnan(value) ? 1 : 0;
  });
  if (nans > 0)
    return text + fmt::format(", {} NaN; `pippin check` finds the layer that made them", nans);
  return text + fmt::format(", from {:.6g} to {:.6g}, mean {:.6g}", least, most,
                            sum / static_cast<double>(array.shape.elements()));
}

std::string summary_of(const Dictionary& dictionary, int top) {
  std::vector<size_t> order(dictionary.values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t i) { return std::fmax(dictionary.values[i], -INFINITY); });
  order.resize(std::min<size_t>(order.size(), top));
  std::string text = fmt::format("the top {} of {}", order.size(), dictionary.values.size());
  for (const size_t i : order)
    text += fmt::format("\n  {:8.4f}  {}", dictionary.values[i],
                        printable(key_text(*dictionary.keys, i)));
  return text;
}

std::string summary_of(const Feature& feature, int top) {
  if (const auto* array = std::get_if<Array>(&feature)) return summary_of(*array);
  if (const auto* dictionary = std::get_if<Dictionary>(&feature))
    return summary_of(*dictionary, top);
  if (const auto* image = std::get_if<Image>(&feature)) {
    return fmt::format("a {}x{} picture; -o FILE.png saves it", image->width, image->height);
  }
  if (const auto* text = std::get_if<std::string>(&feature)) return printable(*text);
  std::string json;
  append_json(feature, json);
  return printable(json);
}

}  // namespace

Named split_name(const std::string& text, Descriptions features, bool any_name) {
  Named longest{"", text};
  for (const FeatureDescription& feature : features) {
    if (text.starts_with(feature.name + '=') && feature.name.size() > longest.name.size()) {
      longest = {feature.name, text.substr(feature.name.size() + 1)};
    }
  }
  const size_t sign = text.find('=');
  if (!longest.name.empty() || sign == std::string::npos || access(text.c_str(), F_OK) == 0)
    return longest;
  const size_t slash = text.rfind('/');
  if (slash < sign && access(text.substr(0, slash + 1).c_str(), F_OK) == 0) return longest;
  if (any_name) return {text.substr(0, sign), text.substr(sign + 1)};
  refuse("the model has no '{}'; it has {}", text.substr(0, sign), names_of(features));
}

const FeatureDescription& feature_for(const Named& argument, Descriptions features) {
  if (!argument.name.empty())
    return *std::ranges::find(features, argument.name, &FeatureDescription::name);
  const auto kind = is_picture_name(argument.value) ? FeatureKind::image : FeatureKind::array;
  if (features.size() == 1) return features.front();
  if (std::ranges::count(features, false, &FeatureDescription::optional) == 1) {
    return *std::ranges::find(features, false, &FeatureDescription::optional);
  }
  if (std::ranges::count(features, kind, &FeatureDescription::kind) == 1) {
    return *std::ranges::find(features, kind, &FeatureDescription::kind);
  }
  refuse("which of {} is {} for? Write NAME={}", names_of(features), argument.value,
         argument.value);
}

Feature read_feature(const std::string& value, const FeatureDescription& feature,
                     const PictureOptions& options, std::string& note) {
  const bool typed =
      feature.kind == FeatureKind::real || feature.kind == FeatureKind::int64 ||
      feature.kind == FeatureKind::string ||
      ((value.starts_with('[') || value.starts_with('{')) && access(value.c_str(), F_OK) != 0);
  if (!typed) return read_file(InputFile(value), feature, options, note);
  try {
    return parse_value(value, feature);
  } catch (const Error& error) {
    refuse("for '{}': {}", feature.name, error.what());
  }
}

Features read_features(std::span<const std::string> texts, Descriptions features,
                       const PictureOptions& options) {
  Features result;
  for (const std::string& text : texts) {
    const Named argument = split_name(text, features);
    const FeatureDescription& feature = feature_for(argument, features);
    if (result.contains(feature.name)) refuse("'{}' is given twice", feature.name);
    std::string note;
    result[feature.name] = read_feature(argument.value, feature, options, note);
    if (!note.empty()) tell(fmt::format("{}: {}", argument.value, note));
  }
  return result;
}

Shapes read_shapes(const Arguments& arguments, const ModelDescription& model) {
  Shapes shapes;
  for (const std::string& text : arguments.shapes) {
    const Named argument = split_name(text, model.inputs);
    shapes[feature_for(argument, model.inputs).name] = parse_shape(argument.value);
  }
  return shapes;
}

Features given_or_seeded_inputs(const Arguments& arguments, const ModelDescription& model) {
  return with_seeded_inputs(model,
                            read_features(arguments.inputs, model.inputs, arguments.pictures),
                            read_shapes(arguments, model), arguments.seed);
}

void write_feature(const Feature& feature, const std::string& name, OutputFile& file,
                   const PictureOptions& options) {
  const auto* array = std::get_if<Array>(&feature);
  const auto* image = std::get_if<Image>(&feature);
  if (extension_of(file.path()) == ".json") {
    std::string text;
    append_json(feature, text);
    return file.write(text + '\n');
  }
  if (!array && !image)
    refuse("'{}' is no array or picture, so {} can't hold it; write .json", name, file.path());
  if (is_picture_name(file.path()))
    return write_picture(image ? *image : picture_of(*array, name, options), file);
  if (array) return write_npy(*array, file);
  Array pixels = as_array(*image);
  if (pixels.shape[2] == 1) {
    pixels.shape = {image->height, image->width};
    pixels.strides = {pixels.strides[0], pixels.strides[1]};
  }
  write_npy(pixels, file);
}

std::string summarize(const Features& outputs, const ModelDescription& model, int top) {
  std::string text;
  const auto add = [&](const auto& output) {
    text += fmt::format("{}: {}\n", printable(output.first), summary_of(output.second, top));
  };
  if (const auto label = outputs.find(model.label_output); label != outputs.end()) add(*label);
  for (const auto& output : outputs) {
    if (output.first != model.label_output) add(output);
  }
  return text;
}

}  // namespace pippin::cli
