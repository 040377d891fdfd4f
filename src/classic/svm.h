#pragma once

#include "classic/points.h"
#include "classic/predictor.h"

namespace pippin::classic {

/// A support vector machine, laid out as LIBSVM has it.
struct Svm {
  enum class Kernel : uint8_t { linear, rbf, polynomial, sigmoid };

  Points vectors;
  Kernel kernel = Kernel::linear;
  double gamma = 0;
  double constant = 0;
  int64_t degree = 0;
  /// One row for a regressor; else one less than there are classes.
  std::vector<std::vector<double>> coefficients;
  std::vector<double> rho;  ///< One for a regressor; else one for each pair of classes.

  Integers class_sizes;         ///< The vectors are sorted by class.
  std::vector<double> slopes;   ///< Of each pair's sigmoid, if it gives probabilities.
  std::vector<double> offsets;  ///< Likewise.
};

Scorer support_vector_regressor(Svm svm);

/// The scores are probabilities, or without sigmoids each class's share of the pairwise votes.
Scorer support_vector_classifier(Svm svm);

}  // namespace pippin::classic
