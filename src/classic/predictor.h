#pragma once

#include "classic/columns.h"

namespace pippin::classic {

/// Turns rows of numbers into rows of scores.
struct Scorer {
  std::string kernel;
  int64_t bytes = 0;
  int64_t least_features = 0;
  bool takes_more_features = false;  ///< Whether a row may be longer than `least_features`.
  int64_t dimensions = 0;            ///< Scores in a row.
  /// Fills the second matrix, which is zero, from the first.
  std::function<void(const Matrix&, const Matrix&)> score;
};

/// What happens to each row of raw scores.
enum class Link : uint8_t {
  none,
  logistic,
  probit,
  softmax,
  softmax_after_zero,  ///< A first class with a score of zero is added.
  complement,          ///< One probability becomes (1 - p, p).
  normalize,           ///< Divides by the sum.
};

Scorer with_link(Scorer scorer, Link link);

/// The stage's inputs, side by side, are the scorer's features.
Procedure regressor(Scorer scorer, const graph::Stage& stage);

/// Gives the first label with the highest score, and the scores by label.
Procedure classifier(Scorer scorer, std::shared_ptr<const Sequence> labels,
                     const graph::Stage& stage);

/// x · weights + offset, for each row of weights.
Scorer linear(std::vector<std::vector<double>> weights, std::vector<double> offsets);

}  // namespace pippin::classic
