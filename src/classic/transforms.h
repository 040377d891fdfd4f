#pragma once

#include "classic/columns.h"

// Feature transforms. Each throws `ModelError` if the stage's features don't suit it.
namespace pippin::classic {

/// Output i is the input of its name, else input i.
Procedure identity(const graph::Stage& stage);

/// (x + shift) * scale. Each has no value, one, or one for each element.
Procedure scaler(std::vector<double> shift, std::vector<double> scale, const graph::Stage& stage);

enum class Norm : uint8_t { max, l1, l2 };
Procedure normalizer(Norm norm, const graph::Stage& stage);

Procedure extractor(Integers positions, const graph::Stage& stage);

/// Joins the named inputs, each as so many numbers. A dictionary's keys are positions.
Procedure feature_vectorizer(const std::vector<std::pair<std::string_view, int64_t>>& parts,
                             const graph::Stage& stage);

/// Turns class confidences (C) into (2, C): themselves, and a 1 for each class that is kept.
Procedure confidence_filter(const graph::Stage& stage);

/// What an imputer puts in: numbers (one, or one for each element), a string, or a dictionary.
struct Imputation {
  std::variant<std::vector<double>, std::string, Dictionary> value;
  double missing_number = 0;  ///< May be NaN.
  std::optional<std::string> missing_string;
};
/// Replaces the missing value, an input that is left out, and the keys that a dictionary lacks.
Procedure imputer(Imputation imputation, const graph::Stage& stage);

}  // namespace pippin::classic
