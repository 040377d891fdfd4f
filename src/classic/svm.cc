#include "classic/svm.h"

#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "classic/simd/kernels.h"

namespace pippin::classic {
namespace {

// A row's pairwise table is this, squared.
constexpr int64_t kMostClasses = 4096;

void kernel_values(const Svm& svm, std::span<const double> row, std::vector<double>& values) {
  svm.vectors.compare(row, svm.kernel == Svm::Kernel::rbf, values);
  for (double& value : values) {
    if (svm.kernel == Svm::Kernel::rbf) {
      value = std::exp(-svm.gamma * value);
    } else if (svm.kernel == Svm::Kernel::polynomial) {
      value = std::pow(svm.gamma * value + svm.constant, static_cast<double>(svm.degree));
    } else if (svm.kernel == Svm::Kernel::sigmoid) {
      value = std::tanh(svm.gamma * value + svm.constant);
    }
  }
}

/// Finds the class probabilities that best explain `wins`, the chance that class i beats class j
/// (Wu, Lin and Weng's second method). It starts and stops where LIBSVM does, to give its numbers.
void couple(const Matrix& wins, const Matrix& q, std::span<double> p) {
  const int64_t classes = std::ssize(p);
  for (int64_t i = 0; i < classes; ++i) {
    for (int64_t j = 0; j < classes; ++j) q[i][j] = -wins[i][j] * wins[j][i];
    for (int64_t j = 0; j < classes; ++j) q[i][i] += wins[j][i] * wins[j][i];
  }
  std::ranges::fill(p, 1 / static_cast<double>(classes));
  const std::span<double> gradient = q[classes];
  const double tolerance = 0.005 / static_cast<double>(classes);
  for (int64_t turn = 0; turn < std::max<int64_t>(100, classes); ++turn) {
    for (int64_t i = 0; i < classes; ++i) gradient[i] = simd::dot(q[i].data(), p.data(), classes);
    double cost = simd::dot(gradient.data(), p.data(), classes);
    if (std::ranges::all_of(gradient, [&](double g) { return std::abs(g - cost) < tolerance; })) {
      return;
    }
    for (int64_t i = 0; i < classes; ++i) {
      const double step = (cost - gradient[i]) / q[i][i];
      const double shrink = 1 / (1 + step);
      cost = (cost + step * (step * q[i][i] + 2 * gradient[i])) * shrink * shrink;
      p[i] += step;
      for (int64_t j = 0; j < classes; ++j) {
        gradient[j] = (gradient[j] + step * q[i][j]) * shrink;
        p[j] *= shrink;
      }
    }
  }
}

void classify(const Svm& svm, const Matrix& features, const Matrix& scores) {
  const int64_t classes = scores.width();
  Integers starts(classes);
  std::exclusive_scan(svm.class_sizes.begin(), svm.class_sizes.end(), starts.begin(), int64_t{0});
  const bool votes = svm.slopes.empty();
  const Matrix wins(classes, classes);
  const Matrix scratch(classes + 1, classes);
  std::vector<double> values;
  const auto pull = [&](int64_t own, int64_t coefficients) {
    return simd::dot(svm.coefficients[coefficients].data() + starts[own],
                     values.data() + starts[own], svm.class_sizes[own]);
  };
  for (int64_t row = 0; row < features.rows(); ++row) {
    kernel_values(svm, features[row], values);
    for (int64_t i = 0, pair = 0; i < classes; ++i) {
      for (int64_t j = i + 1; j < classes; ++j, ++pair) {
        const double decision = pull(i, j - 1) + pull(j, i) - svm.rho[pair];
        if (votes) {
          scores[row][decision > 0 ? i : j] += 1 / static_cast<double>(svm.rho.size());
          continue;
        }
        const double chance = 1 / (1 + std::exp(decision * svm.slopes[pair] + svm.offsets[pair]));
        // As in LIBSVM, the NaN of a machine whose training failed takes the lower bound.
        wins[i][j] = std::min(std::max(1e-7, chance), 1 - 1e-7);
        wins[j][i] = 1 - wins[i][j];
      }
    }
    if (votes) continue;
    if (classes > 2) {
      couple(wins, scratch, scores[row]);
    } else {
      scores[row][0] = wins[0][1];
      scores[row][1] = wins[1][0];
    }
  }
}

void regress(const Svm& svm, const Matrix& features, const Matrix& scores) {
  std::vector<double> values;
  for (int64_t row = 0; row < features.rows(); ++row) {
    kernel_values(svm, features[row], values);
    scores[row][0] =
        simd::dot(svm.coefficients[0].data(), values.data(), std::ssize(values)) - svm.rho[0];
  }
}

Scorer scorer_of(Svm svm, int64_t dimensions, decltype(regress)* score) {
  const int64_t count = svm.vectors.size();
  for (const auto& row : svm.coefficients) {
    require(std::ssize(row) == count, "it has {} coefficients for {} support vectors", row.size(),
            count);
  }
  Scorer scorer{
      .kernel = fmt::format("support vector machine, {} vectors", count),
      .bytes = svm.vectors.bytes() + bytes_of(svm.coefficients[0]) * std::ssize(svm.coefficients),
      .least_features = svm.vectors.width(),
      .takes_more_features = svm.vectors.is_sparse() || count == 0,
      .dimensions = dimensions};
  scorer.score = [score, svm = std::move(svm)](const Matrix& x, const Matrix& y) {
    score(svm, x, y);
  };
  return scorer;
}

}  // namespace

Scorer support_vector_regressor(Svm svm) { return scorer_of(std::move(svm), 1, regress); }

Scorer support_vector_classifier(Svm svm) {
  const int64_t classes = std::ssize(svm.class_sizes);
  require(classes >= 2 && classes <= kMostClasses, "it has {} classes; it takes 2 to {}", classes,
          kMostClasses);
  int64_t vectors = 0;
  for (const int64_t size : svm.class_sizes) {
    require(size >= 0 && size <= svm.vectors.size(), "a class has {} support vectors", size);
    vectors += size;
  }
  require(vectors == svm.vectors.size(), "its classes have {} support vectors, but it has {}",
          vectors, svm.vectors.size());
  const auto pairs = static_cast<size_t>(classes * (classes - 1) / 2);
  require(std::ssize(svm.coefficients) == classes - 1 && svm.rho.size() == pairs &&
              svm.slopes.size() == svm.offsets.size() &&
              (svm.slopes.empty() || svm.slopes.size() == pairs),
          "its coefficients, rho, probA and probB don't suit {} classes", classes);
  return scorer_of(std::move(svm), classes, classify);
}

}  // namespace pippin::classic
