#include "support/tensors.h"

#include <cmath>

namespace pippin::test {

graph::Tensor random_tensor(const graph::Type& type, std::mt19937& random, float scale) {
  graph::Tensor tensor(type);
  const float bound = tensor.holds_integers() ? 9.9F : scale;
  std::uniform_real_distribution<float> uniform(-bound, bound);
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) tensor.set(i, uniform(random));
  return tensor;
}

testing::AssertionResult is_close(const graph::Tensor& actual, const graph::Tensor& expected,
                                  double tolerance) {
  if (actual.shape() != expected.shape()) {
    return testing::AssertionFailure()
           << "shape " << actual.shape().to_string() << ", not " << expected.shape().to_string();
  }
  const int64_t size = expected.size();
  double largest = 0;
  for (int64_t i = 0; i < size; ++i) {
    if (std::isfinite(expected.get(i))) largest = std::max(largest, std::abs(expected.get(i)));
  }
  for (int64_t i = 0; i < size; ++i) {
    const double got = actual.get(i);
    const double wanted = expected.get(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::abs(got - wanted) <= tolerance * largest) continue;
    return testing::AssertionFailure()
           << "element " << i << " of " << expected.shape().to_string() << " is " << got << ", not "
           << wanted << " (largest " << largest << ")";
  }
  return testing::AssertionSuccess();
}

}  // namespace pippin::test
