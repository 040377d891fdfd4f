#include "classic/transforms.h"

#include <cmath>

#include "base/fail.h"
#include "classic/categories.h"
#include "coreml/classic/read.h"
#include "coreml/description.h"
#include "coreml/limits.h"

namespace pippin::coreml {
namespace {

using classic::Integers;
using classic::Procedure;
using classic::Strings;
using classic::Vocabulary;
using graph::Stage;

/// The keys (field 1) or the values (field 2) of a map's entries.
Sequence read_items(const std::vector<Message>& entries, uint32_t field, bool strings) {
  Strings texts;
  Integers numbers;
  for (const Message& entry : entries) {
    if (strings) {
      texts.emplace_back(entry.text(field));
    } else {
      numbers.push_back(entry.integer(field));
    }
  }
  return strings ? Sequence(std::move(texts)) : Sequence(std::move(numbers));
}

decltype(classic::Imputation::value) read_imputed(const Field& field) {
  switch (field.number()) {
    case 1:
      return std::vector{field.float64()};
    case 2:
      return std::vector{static_cast<double>(field.integer())};
    case 3:
      return std::string(field.text());
    case 4:
      return field.message().doubles(1);
    case 5: {
      const Integers values = field.message().integers(1);
      return std::vector<double>(values.begin(), values.end());
    }
    default: {
      const auto entries = field.message().messages(1);
      Dictionary result{std::make_shared<Sequence>(read_items(entries, 1, field.number() == 6))};
      for (const Message& entry : entries) result.values.push_back(entry.float64(2));
      return result;
    }
  }
}

}  // namespace

Procedure read_one_hot_encoder(const Message& model, const Stage& stage) {
  return one_hot_encoder(Vocabulary(read_labels(model, 1, 2)), !model.flag(11), stage);
}

void declare_keys(const Message& vectorizer, Stage& stage) {
  for (FeatureDescription& input : stage.inputs) input.string_keys = vectorizer.has(1);
}

Procedure read_dictionary_vectorizer(const Message& model, const Stage& stage) {
  return dictionary_vectorizer(Vocabulary(read_labels(model, 1, 2)), stage);
}

Procedure read_categorical_mapping(const Message& model, const Stage& stage) {
  const auto map = model.one_of(1, 2);
  require(map.has_value(), "it has no map");
  const bool from_strings = map->number() == 1;
  const auto entries = map->message().messages(1);
  Sequence to = read_items(entries, 2, !from_strings);
  if (const auto unknown = model.find(from_strings ? 102 : 101)) {
    if (from_strings) {
      std::get<Integers>(to).push_back(unknown->integer());
    } else {
      std::get<Strings>(to).emplace_back(unknown->text());
    }
  }
  const Vocabulary from(std::make_shared<Sequence>(read_items(entries, 1, from_strings)));
  return categorical_mapping(from, std::move(to), stage);
}

Procedure read_imputer(const Message& model, const Stage& stage) {
  const auto value = model.one_of(1, 7);
  require(value.has_value(), "it has no value to put in");
  classic::Imputation imputation{read_imputed(*value), NAN};
  if (model.has(11)) imputation.missing_number = model.float64(11);
  if (model.has(12)) imputation.missing_number = static_cast<double>(model.integer(12));
  if (model.has(13)) imputation.missing_string = model.text(13);
  return imputer(std::move(imputation), stage);
}

Procedure read_scaler(const Message& model, const Stage& stage) {
  return classic::scaler(model.doubles(1), model.doubles(2), stage);
}

Procedure read_normalizer(const Message& model, const Stage& stage) {
  return normalizer(static_cast<classic::Norm>(model.choice(1, "norm", 3)), stage);
}

Procedure read_extractor(const Message& model, const Stage& stage) {
  return classic::extractor(model.integers(1), stage);
}

Procedure read_feature_vectorizer(const Message& model, const Stage& stage) {
  std::vector<std::pair<std::string_view, int64_t>> parts;
  for (const Message& part : model.messages(1, kMaxFeatures, "features")) {
    parts.emplace_back(part.text(1), part.integer(2));
  }
  return classic::feature_vectorizer(parts, stage);
}

Procedure read_identity(const Message& /*model*/, const Stage& stage) {
  return classic::identity(stage);
}

Procedure read_confidence_filter(const Message& /*model*/, const Stage& stage) {
  return classic::confidence_filter(stage);
}

}  // namespace pippin::coreml
