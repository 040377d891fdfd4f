#include "check/difference.h"

#include <cmath>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/half.h"

namespace pippin::checking {
namespace {

double error_of(double actual, double expected) {
  if (actual == expected || (std::isnan(actual) && std::isnan(expected))) return 0;
  return std::isfinite(actual - expected) ? std::abs(actual - expected) : INFINITY;
}

Shape index_of(int64_t flat, Shape shape) {
  for (int axis = shape.rank() - 1; axis >= 0; --axis) {
    const int64_t size = std::exchange(shape[axis], flat % shape[axis]);
    flat /= size;
  }
  return shape;
}

}  // namespace

double peak_of(const Tensor& tensor) {
  double peak = 0;
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    if (std::isfinite(tensor.get(i))) peak = std::max(peak, std::abs(tensor.get(i)));
  }
  return peak;
}

double largest_error(const Tensor& actual, const Tensor& expected) {
  double largest = 0;
  for (int64_t i = 0, size = actual.size(); i < size; ++i)
    largest = std::max(largest, error_of(actual.get(i), expected.get(i)));
  return largest;
}

Spots differences(const Tensor& actual, const Tensor& expected, double allowed) {
  return spots_where(actual,
                     [&](int64_t i) { return error_of(actual.get(i), expected.get(i)) > allowed; });
}

Tensor copy_of(const Tensor& tensor) {
  Tensor copy(tensor.type());
  if (tensor.size() > 0)
    std::memcpy(copy.view().data, tensor.view().data, tensor.size() * graph::kHeldBytes);
  return copy;
}

Tensor rounded_to_half(const Tensor& tensor) {
  Tensor copy(tensor.type());
  std::ranges::transform(tensor.floats(), copy.floats().begin(),
                         [](float value) { return half_to_float(float_to_half(value)); });
  return copy;
}

Finding make_finding(const std::string& layer, const std::string& device,
                     const Evidence& evidence) {
  Finding finding{
      .fault = evidence.fault, .layer = layer, .device = device, .count = evidence.spots.count};
  std::string elements;
  if (evidence.actual) {
    finding.index = index_of(evidence.spots.first, evidence.actual->shape());
    finding.actual = evidence.actual->get(evidence.spots.first);
    finding.expected = evidence.expected ? evidence.expected->get(evidence.spots.first) : NAN;
    elements = fmt::format(
        " in {} of {} elements; the first, at {}, is {:.7g}{}", finding.count,
        evidence.actual->size(), finding.index, std::isnan(finding.actual) ? NAN : finding.actual,
        evidence.expected ? fmt::format(" and should be {:.7g}", finding.expected) : "");
  }
  const std::string place = device.empty() ? fmt::format("output '{}'", layer)
                                           : fmt::format("layer '{}' on {}", layer, device);
  finding.message = fmt::format("{}: {}{}. {}", place, evidence.what, elements, evidence.cause);
  return finding;
}

}  // namespace pippin::checking
