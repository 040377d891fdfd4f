#include "check/expectation.h"

#include <cmath>

#include "base/fail.h"
#include "check/difference.h"
#include "runtime/checks.h"
#include "runtime/views.h"

namespace pippin::checking {
namespace {

Tensor tensor_of(const ArrayView& view) {
  Tensor tensor({DType::float32, view.shape});
  copy_array(view, tensor.view());
  return tensor;
}

Shape without_ones(const Shape& shape) {
  Shape result;
  for (const int64_t size : shape) {
    if (size != 1) result.push_back(size);
  }
  return result;
}

std::string key_of(const Dictionary& dictionary, size_t index) {
  return std::visit([&](const auto& keys) { return fmt::to_string(keys[index]); },
                    *dictionary.keys);
}

/// A dictionary's values come in the order of `order`'s keys.
std::optional<Tensor> numbers_in(const Feature& feature, const FeatureDescription& output,
                                 const Feature& order) {
  if (const auto* image = std::get_if<Image>(&feature)) {
    return tensor_of(runtime::planes_of(
        *image, runtime::is_gray(output.color) ? output.color : ColorSpace::rgb));
  }
  if (const auto view = runtime::numbers_of(feature)) return tensor_of(*view);
  const auto* dictionary = std::get_if<Dictionary>(&feature);
  const auto* ordering = std::get_if<Dictionary>(&order);
  if (!dictionary || !ordering) return std::nullopt;
  std::map<std::string, double> values;
  for (size_t i = 0; i < dictionary->values.size(); ++i)
    values[key_of(*dictionary, i)] = dictionary->values[i];
  Tensor tensor({DType::float32, {std::ssize(ordering->values)}});
  for (int64_t i = 0; i < tensor.size(); ++i) {
    const auto found = values.find(key_of(*ordering, i));
    tensor.set(i, found == values.end() ? NAN : found->second);
  }
  return tensor;
}

void add_mismatch(const std::string& output, const std::string& how, Report& report) {
  report.findings.push_back({.fault = Fault::unexpected,
                             .layer = output,
                             .count = 1,
                             .message = fmt::format("output '{}' {}", output, how)});
}

void compare_text(const std::string& output, const Feature& actual, const Feature& expected,
                  Report& report) {
  const auto* text = std::get_if<std::string>(&actual);
  const auto* list = std::get_if<Sequence>(&actual);
  if (actual.index() != expected.index()) {
    fail<InputError>("output '{}' is a {}, but a {} is expected of it", output,
                     runtime::describe_value(actual), runtime::describe_value(expected));
  }
  if (text && *text != std::get<std::string>(expected)) {
    add_mismatch(
        output,
        fmt::format("is '{}', and '{}' was expected", *text, std::get<std::string>(expected)),
        report);
  }
  if (list && *list != std::get<Sequence>(expected))
    add_mismatch(output, "is not the sequence that was expected", report);
}

}  // namespace

void compare_with_expected(const FeatureDescription& output, const Feature& actual,
                           const Feature& expected, std::optional<double> tolerance, bool float16,
                           Report& report) {
  runtime::check_memory(output.name, expected);
  const std::optional<Tensor> got = numbers_in(actual, output, expected);
  const std::optional<Tensor> wanted = numbers_in(expected, output, expected);
  if (!got || !wanted) return compare_text(output.name, actual, expected, report);
  if (without_ones(got->shape()) != without_ones(wanted->shape())) {
    return add_mismatch(
        output.name,
        fmt::format("has the shape {}, and {} was expected", got->shape(), wanted->shape()),
        report);
  }

  const bool levels = output.kind == FeatureKind::image && output.color != ColorSpace::gray_float16;
  const double peak = levels ? 255 : peak_of(*wanted);
  double squares = 0;
  for (int64_t i = 0; i < got->size(); ++i) {
    const double error = got->get(i) - wanted->get(i);
    if (!std::isnan(error)) squares += error * error;
  }
  const double largest = largest_error(*got, *wanted);
  const double psnr =
      largest == 0 ? INFINITY
      : std::isinf(largest)
          ? -INFINITY
          : 10 * std::log10(peak * peak * static_cast<double>(got->size()) / squares);
  report.comparisons.push_back({output.name, largest, psnr});

  const double usual = levels ? (float16 ? 6 : 2) : (float16 ? 0.02 : 0.001) * peak;
  const double allowed = tolerance ? *tolerance * peak : usual;
  const Spots spots = differences(*got, *wanted, allowed);
  if (!spots) return;
  report.findings.push_back(
      make_finding(output.name, "",
                   {Fault::unexpected,
                    fmt::format("it is off by more than {:.3g} from what was expected", allowed),
                    "Without other findings, the model or the inputs are not those of the "
                    "reference: compare the "
                    "scale and channel order of the inputs, then fetch inner tensors.",
                    spots, &*got, &*wanted}));
}

}  // namespace pippin::checking
