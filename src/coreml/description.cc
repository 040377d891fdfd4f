#include "coreml/description.h"

#include <set>

#include "base/fail.h"
#include "coreml/limits.h"
#include "coreml/problems.h"

namespace pippin::coreml {
namespace {

SizeRange read_range(const Message& message) {
  SizeRange range{.min = checked_size(message.integer(1), "a range's lower bound")};
  const int64_t max = message.integer(2);
  if (max >= 0) range.max = max;
  require(max < 0 || max >= range.min, "the range {}..{} is empty", range.min, max);
  return range;
}

Shape picture_size(const Message& message) {
  const Shape size{message.integer(2), message.integer(1)};
  require(std::ranges::min(size) >= 0 && std::ranges::max(size) <= kMaxPictureSide,
          "the picture is {}x{}; the limit is {} a side", size[1], size[0], kMaxPictureSide);
  return size;
}

ColorSpace color_space(int64_t code) {
  switch (code) {
    case 10:
      return ColorSpace::gray;
    case 0:  // Unset.
    case 20:
      return ColorSpace::rgb;
    case 30:
      return ColorSpace::bgr;
    case 40:
      return ColorSpace::gray_float16;
    default:
      fail<UnsupportedError>("colour space {} is unknown", code);
  }
}

DType array_dtype(int64_t code) {
  switch (code) {
    case 0x10010:
      return DType::float16;
    case 0x10020:
      return DType::float32;
    case 0:  // Unset.
    case 0x10040:
      return DType::float64;
    case 0x20008:
      return DType::int8;
    case 0x20020:
      return DType::int32;
    default:
      fail<UnsupportedError>("array data type {} is unknown", code);
  }
}

void read_picture(const Message& message, FeatureDescription& feature) {
  feature.kind = FeatureKind::image;
  feature.color = color_space(message.integer(3));
  if (const Shape size = picture_size(message); size.elements() > 0) feature.shape = size;
  for (const Message& size : message.message(21).messages(1)) {
    feature.shapes.push_back(picture_size(size));
  }
  if (const auto field = message.find(31)) {
    for (const uint32_t side : {2, 1}) {
      feature.ranges.push_back(read_range(field->message().message(side)));
    }
  }
}

void read_array(const Message& message, FeatureDescription& feature) {
  feature.kind = FeatureKind::array;
  feature.dtype = array_dtype(message.integer(2));
  // Some converters write -1 for a size that they don't know.
  const auto sizes = message.integers(1);
  if (!sizes.empty() && std::ranges::min(sizes) >= 0) feature.shape = checked_shape(sizes);
  for (const Message& shape : message.message(21).messages(1)) {
    feature.shapes.push_back(checked_shape(shape.integers(1)));
  }
  for (const Message& range : message.message(31).messages(1)) {
    feature.ranges.push_back(read_range(range));
  }
  require(feature.ranges.size() <= kMaxRank, "it has {} axes; the limit is {}",
          feature.ranges.size(), kMaxRank);
  if (const auto value = message.one_of(41, 61)) {
    feature.default_value = value->number() == 41   ? static_cast<double>(value->integer())
                            : value->number() == 51 ? value->float32()
                                                    : value->float64();
  }
}

void read_type(const Message& message, FeatureDescription& feature) {
  feature.optional = message.flag(1000);
  const auto type = message.one_of(1, 8);
  // Builders leave the type of an output unset when they don't know its shape.
  if (!type) return read_array({}, feature);
  switch (type->number()) {
    case 1:
      feature.kind = FeatureKind::int64;
      break;
    case 2:
      feature.kind = FeatureKind::real;
      break;
    case 3:
      feature.kind = FeatureKind::string;
      break;
    case 4:
      return read_picture(type->message(), feature);
    case 5:
      return read_array(type->message(), feature);
    case 6:
      feature.kind = FeatureKind::dictionary;
      feature.string_keys = type->message().has(2);
      break;
    case 7:
      feature.kind = FeatureKind::sequence;
      feature.string_keys = type->message().has(3);
      break;
    default:
      return read_array(type->message().message(1), feature);
  }
}

std::vector<FeatureDescription> read_features(const Message& owner, uint32_t number,
                                              std::string_view role) {
  std::vector<FeatureDescription> features;
  std::set<std::string_view> names;
  for (const Message& message : owner.messages(number, kMaxFeatures, "features")) {
    const std::string_view name = message.text(1);
    const bool is_new = names.insert(name).second;
    // coremltools lists a tensor twice if the source model returns it twice.
    if (!is_new && role == "output") continue;
    require(is_new, "two {}s are named '{}'", role, name);
    FeatureDescription feature{.name = std::string(name), .summary = std::string(message.text(2))};
    try {
      read_type(message.message(3), feature);
    } catch (const ModelError& error) {
      rethrow_within(error, fmt::format("{} '{}'", role, name));
    }
    features.push_back(std::move(feature));
  }
  return features;
}

std::map<std::string, std::string> read_metadata(const Message& message) {
  std::map<std::string, std::string> metadata;
  for (const Message& entry : message.messages(100)) {
    metadata[std::string(entry.text(1))] = entry.text(2);
  }
  uint32_t number = 0;
  for (const char* key : {"description", "version", "author", "license"}) {
    if (const auto text = message.text(++number); !text.empty()) metadata[key] = text;
  }
  return metadata;
}

/// The field numbers of a signature, which differ between a model and a function.
struct Numbers {
  uint32_t inputs, outputs, states, label, probabilities;
};

void read_signature(const Message& message, const Numbers& numbers, ModelDescription& result) {
  result.inputs = read_features(message, numbers.inputs, "input");
  result.outputs = read_features(message, numbers.outputs, "output");
  result.states = read_features(message, numbers.states, "state");
  result.label_output = message.text(numbers.label);
  result.probability_output = message.text(numbers.probabilities);
}

}  // namespace

Interface read_interface(const Message& description, std::string_view function) {
  Interface result;
  ModelDescription& model = result.description;
  model.metadata = read_metadata(description.message(100));
  const auto functions = description.messages(20, kMaxFeatures, "functions");
  if (functions.empty()) {
    require<InputError>(function.empty() || function == "main",
                        "the model has no function '{}'; it has only one", function);
    read_signature(description, {1, 10, 13, 11, 12}, model);
    return result;
  }
  for (const Message& entry : functions) model.functions.emplace_back(entry.text(1));
  result.function = function.empty() ? description.text(21) : function;
  if (result.function.empty()) result.function = model.functions.front();
  const auto chosen = std::ranges::find(model.functions, result.function);
  if (chosen == model.functions.end()) {
    require(!function.empty(), "the default function '{}' is missing", result.function);
    fail<InputError>("the model has no function '{}'; it has {}", function,
                     fmt::join(model.functions, ", "));
  }
  read_signature(functions[chosen - model.functions.begin()], {2, 3, 6, 4, 5}, model);
  return result;
}

std::shared_ptr<const Sequence> read_labels(const Message& message, uint32_t strings,
                                            uint32_t integers) {
  if (const auto field = message.find(strings)) {
    const auto texts = field->message().texts(1);
    return std::make_shared<Sequence>(std::vector<std::string>(texts.begin(), texts.end()));
  }
  const auto field = message.find(integers);
  return field ? std::make_shared<Sequence>(field->message().integers(1)) : nullptr;
}

}  // namespace pippin::coreml
