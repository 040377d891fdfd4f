#include "classic/predictor.h"

#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fail.h"
#include "classic/simd/kernels.h"

namespace pippin::classic {
namespace {

void normalize(std::span<double> scores) {
  const double sum = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores)
    score = sum == 0 ? 1 / static_cast<double>(scores.size()) : score / sum;
}

/// A link that adds a class finds a zero in its place, first.
void apply(Link link, std::span<double> scores) {
  if (link == Link::logistic) {
    for (double& score : scores) score = 1 / (1 + std::exp(-score));
  } else if (link == Link::probit) {
    for (double& score : scores) score = std::erfc(-score / std::numbers::sqrt2) / 2;
  } else if (link == Link::complement) {
    scores[0] = 1 - scores[1];
  } else if (link == Link::normalize) {
    normalize(scores);
  } else {
    const double largest = std::ranges::max(scores);
    for (double& score : scores) score = std::exp(score - largest);
    normalize(scores);
  }
}

/// Sums that are equal but for rounding are a tie.
int64_t first_best(std::span<const double> scores) {
  const auto best = std::ranges::max_element(scores);
  const double least = *best - std::abs(*best) * 1e-14;
  return std::find_if(scores.begin(), best, [&](double score) { return score >= least; }) -
         scores.begin();
}

bool takes(const Scorer& scorer, int64_t features) {
  return features == scorer.least_features ||
         (features > scorer.least_features && scorer.takes_more_features);
}

template <class E>
void require_width(const Scorer& scorer, int64_t features) {
  require<E>(takes(scorer, features), "the model ({}) takes {}{} values, but its inputs hold {}",
             scorer.kernel, scorer.takes_more_features ? "at least " : "", scorer.least_features,
             features);
}

void check_inputs(const Scorer& scorer, const graph::Stage& stage) {
  require(!stage.inputs.empty(), "it has no inputs");
  int64_t features = 0;
  bool fixed = true;
  for (const FeatureDescription& input : stage.inputs) {
    expect_numeric(input);
    const bool array = input.kind == FeatureKind::array;
    fixed = fixed && (!array || (input.shape && input.ranges.empty() && input.shapes.empty()));
    features += input.shape ? input.shape->elements() : 1;
  }
  if (fixed) require_width<ModelError>(scorer, features);
}

Matrix scores_of(const Scorer& scorer, Inputs inputs) {
  const Matrix features = Matrix::join(inputs);
  require_width<InputError>(scorer, features.width());
  Matrix scores(features.rows(), scorer.dimensions);
  scorer.score(features, scores);
  return scores;
}

}  // namespace

Scorer with_link(Scorer scorer, Link link) {
  if (link == Link::none) return scorer;
  const bool adds_class = link == Link::softmax_after_zero || link == Link::complement;
  scorer.score = [link, adds_class, raw = std::move(scorer.score)](const Matrix& features,
                                                                   const Matrix& scores) {
    const Matrix given = adds_class ? Matrix(scores.rows(), scores.width() - 1) : scores;
    raw(features, given);
    for (int64_t row = 0; row < scores.rows(); ++row) {
      if (adds_class) std::ranges::copy(given[row], scores[row].begin() + 1);
      apply(link, scores[row]);
    }
  };
  scorer.dimensions += adds_class ? 1 : 0;
  return scorer;
}

Procedure regressor(Scorer scorer, const graph::Stage& stage) {
  check_inputs(scorer, stage);
  expect_features(stage, stage.inputs.size(), 1);
  const FeatureDescription& output = stage.outputs[0];
  expect_numeric(output);
  require(output.kind == FeatureKind::array || scorer.dimensions == 1,
          "output '{}' is one number, but the model makes {}", output.name, scorer.dimensions);
  const auto shared = std::make_shared<const Scorer>(std::move(scorer));
  return make_procedure(shared->kernel, shared->bytes,
                        [shared, output](int64_t, Inputs inputs, std::span<Column> outputs) {
                          outputs[0] = scores_of(*shared, inputs).column(output);
                        });
}

Procedure classifier(Scorer scorer, std::shared_ptr<const Sequence> labels,
                     const graph::Stage& stage) {
  check_inputs(scorer, stage);
  require(labels != nullptr, "the classifier has no labels");
  require(size_of(*labels) == scorer.dimensions, "the classifier makes {} scores for {} labels",
          scorer.dimensions, size_of(*labels));
  const auto label_kind =
      std::holds_alternative<Strings>(*labels) ? FeatureKind::string : FeatureKind::int64;
  for (const FeatureDescription& output : stage.outputs) {
    expect_kind(output, {label_kind, FeatureKind::dictionary, FeatureKind::array});
  }
  const auto shared = std::make_shared<const Scorer>(std::move(scorer));
  return make_procedure(shared->kernel, shared->bytes,
                        [shared, labels = std::move(labels), declared = stage.outputs](
                            int64_t rows, Inputs inputs, std::span<Column> outputs) {
                          const Matrix scores = scores_of(*shared, inputs);
                          for (size_t i = 0; i < outputs.size(); ++i) {
                            if (declared[i].kind == FeatureKind::dictionary) {
                              outputs[i] = DictionaryColumn{labels, scores.array()};
                            } else if (declared[i].kind == FeatureKind::array) {
                              outputs[i] = scores.column(declared[i]);
                            } else {
                              Integers best(rows);
                              for (int64_t row = 0; row < rows; ++row)
                                best[row] = first_best(scores[row]);
                              outputs[i] = column_of_items(*labels, best);
                            }
                          }
                        });
}

Scorer linear(std::vector<std::vector<double>> weights, std::vector<double> offsets) {
  require(!weights.empty(), "it has no weights");
  if (offsets.empty()) offsets.resize(weights.size());
  require(offsets.size() == weights.size(), "it has {} offsets for {} rows of weights",
          offsets.size(), weights.size());
  const int64_t features = std::ssize(weights[0]);
  for (const auto& row : weights) {
    require(std::ssize(row) == features, "its rows of weights differ in length");
  }
  Scorer scorer{.kernel = "linear model",
                .bytes = bytes_of(weights[0]) * std::ssize(weights),
                .least_features = features,
                .dimensions = std::ssize(weights)};
  scorer.score = [weights = std::move(weights), offsets = std::move(offsets)](const Matrix& x,
                                                                              const Matrix& y) {
    for (int64_t row = 0; row < x.rows(); ++row) {
      for (size_t i = 0; i < weights.size(); ++i) {
        y[row][i] = simd::dot(x[row].data(), weights[i].data(), x.width()) + offsets[i];
      }
    }
  };
  return scorer;
}

}  // namespace pippin::classic
