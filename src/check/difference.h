#pragma once

#include "graph/tensor.h"
#include "pippin/check.h"

namespace pippin::checking {

using graph::Tensor;

/// Some of the elements of a tensor.
struct Spots {
  int64_t count = 0;
  int64_t first = 0;  ///< A flat index.

  explicit operator bool() const { return count > 0; }
};

template <class Test>
Spots spots_where(const Tensor& tensor, Test test) {
  Spots spots;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    if (test(i) && spots.count++ == 0) spots.first = i;
  }
  return spots;
}

/// The largest finite magnitude.
double peak_of(const Tensor& tensor);

/// The largest difference; infinite where just one of the two is NaN or infinite.
double largest_error(const Tensor& actual, const Tensor& expected);

/// Where the two differ by more than `allowed`. NaN matches NaN, and an infinity itself.
Spots differences(const Tensor& actual, const Tensor& expected, double allowed);

Tensor copy_of(const Tensor& tensor);
/// With each float rounded to the nearest float16.
Tensor rounded_to_half(const Tensor& tensor);

struct Evidence {
  Fault fault;
  std::string what;
  std::string cause;
  Spots spots;
  const Tensor* actual = nullptr;  ///< Without it, the message gives no elements.
  const Tensor* expected = nullptr;
};

/// Without a device, `layer` is the name of an output.
Finding make_finding(const std::string& layer, const std::string& device, const Evidence& evidence);

}  // namespace pippin::checking
