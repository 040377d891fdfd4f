#include "classic/columns.h"

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "pippin/text.h"

namespace pippin::classic {
namespace {

using Run = std::function<void(int64_t, Inputs, std::span<Column>)>;

class FunctionProcedure final : public graph::Procedure {
 public:
  FunctionProcedure(std::string kernel, int64_t bytes, Run run)
      : kernel_(std::move(kernel)), bytes_(bytes), run_(std::move(run)) {}

  std::string kernel() const override { return kernel_; }
  int64_t bytes() const override { return bytes_; }
  void run(int64_t rows, Inputs inputs, std::span<Column> outputs) const override {
    run_(rows, inputs, outputs);
  }

 private:
  std::string kernel_;
  int64_t bytes_;
  Run run_;
};

const Array& numbers_of(const Column* column) {
  require<InputError>(column != nullptr, "an optional input that the model needs is missing");
  return std::get<Array>(*column);
}

}  // namespace

Procedure make_procedure(std::string kernel, int64_t bytes, Run run) {
  return std::make_shared<FunctionProcedure>(std::move(kernel), bytes, std::move(run));
}

Matrix::Matrix(int64_t rows, int64_t width)
    : array_(Array::empty(DType::float64, {rows, width})), width_(width) {
  std::fill_n(array_.as<double>(), rows * width, 0.0);
}

Matrix::Matrix(const Column* column) : array_(numbers_of(column)) {
  width_ = Shape(std::span(array_.shape.begin() + 1, array_.shape.end())).elements();
  if (array_.dtype == DType::float64) return;
  const Array integers = std::exchange(array_, Array::empty(DType::float64, array_.shape));
  std::copy_n(integers.as<int64_t>(), rows() * width_, array_.as<double>());
}

Matrix Matrix::join(Inputs columns) {
  if (columns.size() == 1) return Matrix(columns[0]);
  const std::vector<Matrix> parts(columns.begin(), columns.end());
  int64_t width = 0;
  for (const Matrix& part : parts) width += part.width();
  Matrix result(parts.front().rows(), width);
  for (int64_t row = 0; row < result.rows(); ++row) {
    auto next = result[row].begin();
    for (const Matrix& part : parts) next = std::ranges::copy(part[row], next).out;
  }
  return result;
}

Column Matrix::column(const FeatureDescription& output) const {
  Array result = array_;
  result.shape = {rows()};
  if (output.kind != FeatureKind::array) {
    require(width_ == 1, "output '{}' is one number, but the model makes {}", output.name, width_);
  } else if (output.shape && output.shape->elements() == width_) {
    for (const int64_t size : *output.shape) result.shape.push_back(size);
  } else {
    result.shape.push_back(width_);
  }
  result.strides = dense_strides(result.shape);
  return result;
}

Column column_of_items(const Sequence& items, std::span<const int64_t> positions) {
  const auto pick = [&](const auto& list, auto target) {
    std::ranges::transform(positions, target, [&](int64_t position) { return list[position]; });
  };
  if (const auto* strings = std::get_if<Strings>(&items)) {
    Strings result(positions.size());
    pick(*strings, result.begin());
    return result;
  }
  const Array result = Array::empty(DType::int64, {std::ssize(positions)});
  pick(std::get<Integers>(items), result.as<int64_t>());
  return result;
}

Vocabulary::Vocabulary(std::shared_ptr<const Sequence> items) : items_(std::move(items)) {
  require(items_ != nullptr, "it lists no categories");
  for (int64_t i = 0; i < size(); ++i) {
    if (const auto* strings = std::get_if<Strings>(items_.get())) {
      strings_.emplace((*strings)[i], i);
    } else {
      integers_.emplace(std::get<Integers>(*items_)[i], i);
    }
  }
}

int64_t Vocabulary::bytes() const {
  constexpr int64_t kPerItem = 96;  // The item, and its node and bucket in the map.
  int64_t total = size() * kPerItem;
  for (const auto& [text, position] : strings_) total += std::ssize(text);
  return total;
}

int64_t Vocabulary::find(std::string_view item) const {
  const auto found = strings_.find(item);
  return found == strings_.end() ? kUnknown : found->second;
}

int64_t Vocabulary::find(int64_t item) const {
  const auto found = integers_.find(item);
  return found == integers_.end() ? kUnknown : found->second;
}

Integers Vocabulary::find_all(const Sequence& items) const {
  Integers positions(size_of(items));
  std::visit(
      [&](const auto& list) {
        std::ranges::transform(list, positions.begin(),
                               [&](const auto& item) { return find(item); });
      },
      items);
  return positions;
}

Integers Vocabulary::find_all(const Column* column, const FeatureDescription& input,
                              bool must_know) const {
  require<InputError>(column != nullptr, "input '{}' is missing", input.name);
  Integers positions;
  positions.reserve(row_count(*column));
  const auto add = [&](int64_t position, const auto& item) {
    require<InputError>(!must_know || position != kUnknown,
                        "input '{}' is '{}', which is none of the model's {} categories",
                        input.name, item, size());
    positions.push_back(position);
  };
  if (const auto* strings = std::get_if<Strings>(column)) {
    for (const std::string& item : *strings) add(find(item), item);
    return positions;
  }
  const Array& numbers = numbers_of(column);
  const int64_t rows = numbers.shape[0];
  require<InputError>(numbers.shape.elements() == rows, "input '{}' must be one value", input.name);
  for (int64_t row = 0; row < rows; ++row) {
    if (numbers.dtype == DType::int64) {
      add(find(numbers.as<int64_t>()[row]), numbers.as<int64_t>()[row]);
      continue;
    }
    const double item = numbers.as<double>()[row];
    const bool whole = item == std::trunc(item) && std::abs(item) < 0x1p63;
    add(whole ? find(static_cast<int64_t>(item)) : kUnknown, item);
  }
  return positions;
}

void expect_features(const graph::Stage& stage, size_t inputs, size_t outputs) {
  require(stage.inputs.size() == inputs && stage.outputs.size() == outputs,
          "it declares {} inputs and {} outputs, but takes {} and gives {}", stage.inputs.size(),
          stage.outputs.size(), inputs, outputs);
}

void expect_kind(const FeatureDescription& feature, std::initializer_list<FeatureKind> kinds) {
  require(std::ranges::count(kinds, feature.kind) > 0, "its feature '{}' can't be of type {}",
          feature.name, describe(feature));
}

void expect_numeric(const FeatureDescription& feature) {
  expect_kind(feature, {FeatureKind::array, FeatureKind::real, FeatureKind::int64});
}

std::optional<size_t> find_feature(const std::vector<FeatureDescription>& features,
                                   std::string_view name) {
  const auto found = std::ranges::find(features, name, &FeatureDescription::name);
  if (name.empty() || found == features.end()) return std::nullopt;
  return found - features.begin();
}

}  // namespace pippin::classic
