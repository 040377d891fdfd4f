#include "classic/transforms.h"

#include <cmath>

#include "base/fail.h"

namespace pippin::classic {
namespace {

/// A stage from one number or array to another.
Procedure on_numbers(std::string kernel, int64_t bytes, const graph::Stage& stage,
                     std::function<Matrix(const Matrix&)> function) {
  expect_features(stage, 1, 1);
  expect_numeric(stage.inputs[0]);
  expect_numeric(stage.outputs[0]);
  return make_procedure(std::move(kernel), bytes,
                        [output = stage.outputs[0], function = std::move(function)](
                            int64_t, Inputs inputs, std::span<Column> outputs) {
                          outputs[0] = function(Matrix(inputs[0])).column(output);
                        });
}

/// Gives element i of parameters that have one value, or one for each element.
class PerElement {
 public:
  PerElement(const std::vector<double>& values, int64_t width)
      : values_(values.data()), step_(values.size() == 1 ? 0 : 1) {
    require<InputError>(values.size() == 1 || std::ssize(values) == width,
                        "the model has parameters for {} values, but its input holds {}",
                        values.size(), width);
  }
  double operator[](int64_t i) const { return values_[i * step_]; }

 private:
  const double* values_;
  int64_t step_;
};

double norm_of(Norm norm, std::span<const double> values) {
  double total = 0;
  for (const double value : values) {
    total = norm == Norm::max  ? std::max(total, std::abs(value))
            : norm == Norm::l1 ? total + std::abs(value)
                               : total + value * value;
  }
  return norm == Norm::l2 ? std::sqrt(total) : total;
}

struct Part {
  FeatureDescription feature;
  size_t input = 0;
  int64_t offset = 0;
  int64_t size = 0;
};

void place(const Part& part, const Column* column, const Matrix& target) {
  require<InputError>(column != nullptr, "input '{}' is missing", part.feature.name);
  if (part.feature.kind != FeatureKind::dictionary) {
    const Matrix values(column);
    require<InputError>(values.width() == part.size, "input '{}' must hold {} values, not {}",
                        part.feature.name, part.size, values.width());
    for (int64_t row = 0; row < target.rows(); ++row) {
      std::ranges::copy(values[row], target[row].begin() + part.offset);
    }
    return;
  }
  for (int64_t row = 0; row < target.rows(); ++row) {
    const auto& entries = entry<Dictionary>(column, row);
    for (size_t i = 0; i < entries.values.size(); ++i) {
      const int64_t key = std::get<Integers>(*entries.keys)[i];
      require<InputError>(key >= 0 && key < part.size, "input '{}' has the key {}, outside 0..{}",
                          part.feature.name, key, part.size - 1);
      target[row][part.offset + key] = entries.values[i];
    }
  }
}

bool is_missing(const Imputation& imputation, double value) {
  return std::isnan(imputation.missing_number) ? std::isnan(value)
                                               : value == imputation.missing_number;
}

Matrix impute_numbers(const Imputation& imputation, const Column* column, int64_t rows,
                      const FeatureDescription& input) {
  const auto& values = std::get<std::vector<double>>(imputation.value);
  const int64_t declared = input.shape ? input.shape->elements() : std::ssize(values);
  const Matrix x = column != nullptr ? Matrix(column) : Matrix(rows, std::min(declared, kMaxWidth));
  const PerElement fill(values, x.width());
  Matrix y(rows, x.width());
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < x.width(); ++i) {
      y[row][i] = column == nullptr || is_missing(imputation, x[row][i]) ? fill[i] : x[row][i];
    }
  }
  return y;
}

Dictionary impute_entries(const Imputation& imputation, const Vocabulary& known,
                          const Dictionary& given) {
  Dictionary result = std::get<Dictionary>(imputation.value);
  Sequence keys = *result.keys;
  const Integers positions = known.find_all(*given.keys);
  for (size_t i = 0; i < positions.size(); ++i) {
    if (positions[i] == Vocabulary::kUnknown) {
      std::visit([&]<class List>(List& list) { list.push_back(std::get<List>(*given.keys)[i]); },
                 keys);
      result.values.push_back(given.values[i]);
    } else if (!is_missing(imputation, given.values[i])) {
      result.values[positions[i]] = given.values[i];
    }
  }
  result.keys = std::make_shared<const Sequence>(std::move(keys));
  return result;
}

Procedure dictionary_imputer(const Imputation& imputation, const graph::Stage& stage) {
  const Vocabulary known(std::get<Dictionary>(imputation.value).keys);
  require(stage.inputs[0].string_keys == std::holds_alternative<Strings>(known.items()),
          "its keys are of another type than its input's");
  return make_procedure(
      "imputer", known.bytes(),
      [imputation, known](int64_t rows, Inputs inputs, std::span<Column> outputs) {
        auto& result = outputs[0].emplace<std::vector<Feature>>();
        for (int64_t row = 0; row < rows; ++row) {
          result.emplace_back(
              inputs[0] == nullptr
                  ? std::get<Dictionary>(imputation.value)
                  : impute_entries(imputation, known, entry<Dictionary>(inputs[0], row)));
        }
      });
}

}  // namespace

Procedure identity(const graph::Stage& stage) {
  std::vector<size_t> sources;
  for (const FeatureDescription& output : stage.outputs) {
    const size_t source = find_feature(stage.inputs, output.name).value_or(sources.size());
    require(source < stage.inputs.size(), "no input matches its output '{}'", output.name);
    expect_kind(output, {stage.inputs[source].kind});
    sources.push_back(source);
  }
  return make_procedure(
      "identity", 0,
      [sources, declared = stage.inputs](int64_t, Inputs inputs, std::span<Column> outputs) {
        for (size_t i = 0; i < sources.size(); ++i) {
          require<InputError>(inputs[sources[i]] != nullptr, "input '{}' is missing",
                              declared[sources[i]].name);
          outputs[i] = *inputs[sources[i]];
        }
      });
}

Procedure scaler(std::vector<double> shift, std::vector<double> scale, const graph::Stage& stage) {
  expect_features(stage, 1, 1);
  if (shift.empty()) shift = {0};
  if (scale.empty()) scale = {1};
  const FeatureDescription& output = stage.outputs[0];
  const bool whole = output.kind == FeatureKind::int64 ||
                     (output.kind == FeatureKind::array && is_integer(output.dtype));
  return on_numbers("scaler", bytes_of(shift) + bytes_of(scale), stage, [=](const Matrix& x) {
    const PerElement shifts(shift, x.width());
    const PerElement scales(scale, x.width());
    Matrix y(x.rows(), x.width());
    for (int64_t row = 0; row < x.rows(); ++row) {
      for (int64_t i = 0; i < x.width(); ++i) {
        const double value = y[row][i] = (x[row][i] + shifts[i]) * scales[i];
        require<InputError>(!whole || value == std::trunc(value),
                            "output '{}' is an integer, but scaling gives {}", output.name, value);
      }
    }
    return y;
  });
}

Procedure normalizer(Norm norm, const graph::Stage& stage) {
  return on_numbers("normalizer", 0, stage, [norm](const Matrix& x) {
    Matrix y(x.rows(), x.width());
    for (int64_t row = 0; row < x.rows(); ++row) {
      const double length = norm_of(norm, x[row]);
      std::ranges::transform(x[row], y[row].begin(),
                             [&](double value) { return length == 0 ? value : value / length; });
    }
    return y;
  });
}

Procedure extractor(Integers positions, const graph::Stage& stage) {
  require(!positions.empty() && std::ranges::min(positions) >= 0, "it has no valid indices");
  const int64_t last = std::ranges::max(positions);
  const int64_t bytes = bytes_of(positions);
  return on_numbers(
      "array feature extractor", bytes, stage,
      [last, positions = std::move(positions)](const Matrix& x) {
        require<InputError>(last < x.width(), "the model takes element {} of {}", last, x.width());
        Matrix y(x.rows(), std::ssize(positions));
        for (int64_t row = 0; row < x.rows(); ++row) {
          std::ranges::transform(positions, y[row].begin(), [&](int64_t i) { return x[row][i]; });
        }
        return y;
      });
}

Procedure feature_vectorizer(const std::vector<std::pair<std::string_view, int64_t>>& parts,
                             const graph::Stage& stage) {
  expect_features(stage, stage.inputs.size(), 1);
  expect_numeric(stage.outputs[0]);
  std::unordered_map<std::string_view, size_t> inputs;
  for (const FeatureDescription& input : stage.inputs) inputs.emplace(input.name, inputs.size());
  std::vector<Part> placed;
  int64_t width = 0;
  for (const auto& [name, size] : parts) {
    const auto input = inputs.find(name);
    require(input != inputs.end(), "it lists '{}', which is none of its inputs", name);
    const FeatureDescription& feature = stage.inputs[input->second];
    if (feature.kind != FeatureKind::dictionary || feature.string_keys) expect_numeric(feature);
    require(size >= 0 && size <= kMaxWidth - width, "its output is past the limit of {} values",
            kMaxWidth);
    placed.push_back({feature, input->second, width, size});
    width += size;
  }
  return make_procedure("feature vectorizer", bytes_of(placed),
                        [placed, width, output = stage.outputs[0]](int64_t rows, Inputs columns,
                                                                   std::span<Column> outputs) {
                          const Matrix y(rows, width);
                          for (const Part& part : placed) place(part, columns[part.input], y);
                          outputs[0] = y.column(output);
                        });
}

Procedure confidence_filter(const graph::Stage& stage) {
  return on_numbers("class confidence thresholding", 0, stage, [](const Matrix& x) {
    Matrix y(x.rows(), 2 * x.width());
    for (int64_t row = 0; row < x.rows(); ++row) {
      std::fill_n(std::ranges::copy(x[row], y[row].begin()).out, x.width(), 1.0);
    }
    return y;
  });
}

Procedure imputer(Imputation imputation, const graph::Stage& stage) {
  expect_features(stage, 1, 1);
  const FeatureDescription& input = stage.inputs[0];
  const FeatureDescription& output = stage.outputs[0];
  if (std::holds_alternative<Dictionary>(imputation.value)) {
    for (const auto* feature : {&input, &output}) expect_kind(*feature, {FeatureKind::dictionary});
    return dictionary_imputer(imputation, stage);
  }
  const bool text = std::holds_alternative<std::string>(imputation.value);
  for (const auto* feature : {&input, &output}) {
    text ? expect_kind(*feature, {FeatureKind::string}) : expect_numeric(*feature);
  }
  return make_procedure("imputer", 0,
                        [=, imputation = std::move(imputation)](int64_t rows, Inputs inputs,
                                                                std::span<Column> outputs) {
                          if (!text) {
                            outputs[0] =
                                impute_numbers(imputation, inputs[0], rows, input).column(output);
                            return;
                          }
                          const auto& value = std::get<std::string>(imputation.value);
                          Strings result = inputs[0] != nullptr ? std::get<Strings>(*inputs[0])
                                                                : Strings(rows, value);
                          std::ranges::replace(result, imputation.missing_string, value);
                          outputs[0] = std::move(result);
                        });
}

}  // namespace pippin::classic
