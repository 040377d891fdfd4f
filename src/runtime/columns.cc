#include "runtime/columns.h"

#include <deque>
#include <utility>

#include "base/fail.h"
#include "runtime/checks.h"
#include "runtime/views.h"

namespace pippin {
namespace {

using Strings = std::vector<std::string>;
using FeatureList = std::vector<Feature>;

Shape without_first(const Shape& shape) { return Shape(std::span(shape.begin() + 1, shape.end())); }

Shape with_first(int64_t first, const Shape& rest) {
  Shape shape{first};
  for (const int64_t size : rest) shape.push_back(size);
  return shape;
}

Array rows_of_array(const Array& array, int64_t first, int64_t count) {
  Shape sizes = array.shape;
  sizes[0] = count;
  return {block_of(array, sizes, {first}), array.owner};
}

}  // namespace

int64_t row_count(const Column& column) {
  if (const auto* strings = std::get_if<Strings>(&column)) return std::ssize(*strings);
  if (const auto* features = std::get_if<FeatureList>(&column)) return std::ssize(*features);
  const auto* dictionaries = std::get_if<DictionaryColumn>(&column);
  const Array& array = dictionaries != nullptr ? dictionaries->values : std::get<Array>(column);
  require<InputError>(array.shape.rank() > 0, "a column needs an axis for its rows");
  return array.shape[0];
}

Feature row_of(const Column& column, int64_t row) {
  require<InputError>(row >= 0 && row < row_count(column), "the column has no row {}", row);
  if (const auto* strings = std::get_if<Strings>(&column)) return (*strings)[row];
  if (const auto* features = std::get_if<FeatureList>(&column)) return (*features)[row];
  const auto* dictionaries = std::get_if<DictionaryColumn>(&column);
  Array array = rows_of_array(
      dictionaries != nullptr ? dictionaries->values : std::get<Array>(column), row, 1);
  array.shape = without_first(array.shape);
  array.strides = without_first(array.strides);
  if (dictionaries != nullptr) {
    Dictionary result{dictionaries->keys, std::vector<double>(array.shape.elements())};
    copy_array(array, Array::wrap(result.values.data(), DType::float64, array.shape));
    return result;
  }
  if (array.shape.rank() > 0) return array;
  Feature number = is_float(array.dtype) ? Feature(0.0) : Feature(int64_t{0});
  if (const auto view = runtime::numbers_of(number)) copy_array(array, *view);
  return number;
}

namespace runtime {
namespace {

DType number_type(const FeatureDescription& feature) {
  if (feature.kind == FeatureKind::int64) return DType::int64;
  return feature.kind == FeatureKind::array ? feature.dtype : DType::float64;
}

// Null unless every part is an array with rows of one shape.
std::optional<Array> stack(std::span<const Array* const> parts, const FeatureDescription* feature) {
  int64_t rows = 0;
  DType dtype = DType::float64;
  for (const Array* part : parts) {
    if (part == nullptr || without_first(part->shape) != without_first(parts[0]->shape)) {
      return std::nullopt;
    }
    dtype = rows == 0 || part->dtype == dtype ? part->dtype : DType::float64;
    rows += part->shape[0];
  }
  const Array result = Array::empty(feature != nullptr ? number_type(*feature) : dtype,
                                    with_first(rows, without_first(parts[0]->shape)));
  int64_t first = 0;
  for (const Array* part : parts) {
    copy_array(*part, rows_of_array(result, first, part->shape[0]));
    first += part->shape[0];
  }
  return result;
}

// Makes one column of a list's numbers, strings or like arrays.
Column compact(const FeatureList& features) {
  std::vector<Column> rows;
  rows.reserve(features.size());
  for (const Feature& feature : features) rows.push_back(column_of(feature));
  return concatenate(rows, nullptr);
}

Array numbers_for(const FeatureDescription& input, const Array& column) {
  Shape row = without_first(column.shape);
  if (input.kind != FeatureKind::array) {
    if (row.elements() != 1) refuse_input(input, row_of(column, 0));
    row = {};
  } else if (!allows_shape(input, row) || row.rank() == 0) {
    // Rows and columns of the right length are as good as a vector.
    const Shape declared = input.shape.value_or(Shape{1});
    if (declared.elements() != row.elements()) refuse_input(input, row_of(column, 0));
    row = declared;
  }
  const DType dtype = input.kind == FeatureKind::int64 ? DType::int64 : DType::float64;
  if (dtype == DType::int64 && is_float(column.dtype)) {
    if (const auto value = first_outside(column, -0x1p63, 0x1p63))
      refuse_input(input, std::string_view(fmt::to_string(*value)));
  }
  Array result = column;
  if (column.dtype != dtype || !is_dense(column) || column.device != Device::cpu) {
    result = Array::empty(dtype, column.shape);
    copy_array(column, result);
  }
  result.shape = with_first(column.shape[0], row);
  result.strides = dense_strides(result.shape);
  return result;
}

// An empty list has no type of its own, so it takes the declared one.
Feature entries_for(const FeatureDescription& input, Feature feature) {
  if (feature.index() != static_cast<size_t>(input.kind)) refuse_input(input, feature);
  check_memory(input.name, feature);
  if (input.kind == FeatureKind::image) return feature;
  auto* dictionary = std::get_if<Dictionary>(&feature);
  const Sequence* list =
      dictionary != nullptr ? dictionary->keys.get() : &std::get<Sequence>(feature);
  if (list != nullptr && std::holds_alternative<Strings>(*list) == input.string_keys)
    return feature;
  if (list != nullptr && !std::visit([](auto& items) { return items.empty(); }, *list)) {
    refuse_input(input, feature);
  }
  Sequence empty = input.string_keys ? Sequence(Strings{}) : Sequence{};
  if (dictionary == nullptr) return empty;
  return Dictionary{std::make_shared<const Sequence>(std::move(empty)), {}};
}

// Gives nothing for arrays that differ in shape from row to row.
std::optional<Column> canonical(const FeatureDescription& input, const Column& column) {
  if (input.kind == FeatureKind::image || input.kind > FeatureKind::string) {
    FeatureList features;
    for (int64_t row = 0; row < row_count(column); ++row) {
      features.push_back(entries_for(input, row_of(column, row)));
    }
    return features;
  }
  const auto* list = std::get_if<FeatureList>(&column);
  const Column compacted = list != nullptr ? compact(*list) : Column{};
  const Column& given = list != nullptr ? compacted : column;
  if (input.kind == FeatureKind::string) {
    if (std::holds_alternative<Strings>(given)) return given;
  } else if (const auto* array = std::get_if<Array>(&given)) {
    return numbers_for(input, *array);
  }
  if (list != nullptr && list->size() > 1) return std::nullopt;
  refuse_input(input, row_of(column, 0));
}

void run_row_by_row(const graph::Stage& stage, const graph::Procedure& procedure, int64_t rows,
                    std::span<const Column* const> inputs, std::span<Column> outputs) {
  std::vector<std::vector<Column>> parts(outputs.size());
  std::deque<Column> held;
  for (int64_t row = 0; row < rows; ++row) {
    std::vector<const Column*> one;
    for (const Column* input : inputs) {
      one.push_back(input == nullptr ? nullptr : &held.emplace_back(rows_of(*input, row, 1)));
    }
    run_on_columns(stage, procedure, 1, one, outputs);
    for (size_t i = 0; i < outputs.size(); ++i) parts[i].push_back(std::exchange(outputs[i], {}));
  }
  for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = concatenate(parts[i], nullptr);
}

}  // namespace

Column column_of(const Feature& feature) {
  if (const std::optional<ArrayView> view = numbers_of(feature)) {
    const auto* array = std::get_if<Array>(&feature);
    return Array{{view->data, view->dtype, with_first(1, view->shape), with_first(0, view->strides),
                  view->device},
                 array != nullptr ? array->owner : nullptr};
  }
  if (const auto* text = std::get_if<std::string>(&feature)) return Strings{*text};
  return FeatureList{feature};
}

Column rows_of(const Column& column, int64_t first, int64_t count) {
  if (const auto* array = std::get_if<Array>(&column)) return rows_of_array(*array, first, count);
  if (const auto* dictionaries = std::get_if<DictionaryColumn>(&column)) {
    return DictionaryColumn{dictionaries->keys, rows_of_array(dictionaries->values, first, count)};
  }
  if (const auto* strings = std::get_if<Strings>(&column)) {
    return Strings(strings->begin() + first, strings->begin() + first + count);
  }
  const auto& features = std::get<FeatureList>(column);
  return FeatureList(features.begin() + first, features.begin() + first + count);
}

Column concatenate(std::span<const Column> parts, const FeatureDescription* feature) {
  if (parts.empty()) return FeatureList{};
  const auto* first_dictionaries = std::get_if<DictionaryColumn>(parts.data());
  std::vector<const Array*> arrays;
  bool all_strings = true;
  for (const Column& part : parts) {
    const auto* dictionaries = std::get_if<DictionaryColumn>(&part);
    if (first_dictionaries == nullptr) {
      arrays.push_back(std::get_if<Array>(&part));
    } else {
      const bool alike = dictionaries != nullptr && dictionaries->keys == first_dictionaries->keys;
      arrays.push_back(alike ? &dictionaries->values : nullptr);
    }
    all_strings = all_strings && std::holds_alternative<Strings>(part);
  }
  if (std::optional<Array> stacked = stack(arrays, feature)) {
    if (first_dictionaries == nullptr) return *std::move(stacked);
    return DictionaryColumn{first_dictionaries->keys, *std::move(stacked)};
  }
  if (all_strings) {
    Strings strings;
    for (const Column& part : parts) {
      std::ranges::copy(std::get<Strings>(part), std::back_inserter(strings));
    }
    return strings;
  }
  FeatureList features;
  for (const Column& part : parts) {
    for (int64_t row = 0; row < row_count(part); ++row) {
      Feature& value = features.emplace_back(row_of(part, row));
      if (auto* array = std::get_if<Array>(&value)) {
        const Array copy =
            Array::empty(feature ? number_type(*feature) : array->dtype, array->shape);
        copy_array(*array, copy);
        *array = copy;
      }
    }
  }
  return features;
}

void run_on_columns(const graph::Stage& stage, const graph::Procedure& procedure, int64_t rows,
                    std::span<const Column* const> inputs, std::span<Column> outputs) {
  std::vector<Column> columns;
  std::vector<const Column*> pointers(inputs.size());
  columns.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    const FeatureDescription& input = stage.inputs[i];
    if (inputs[i] == nullptr) {
      if (!input.optional) refuse_missing(input);
      continue;
    }
    std::optional<Column> column = canonical(input, *inputs[i]);
    if (!column) return run_row_by_row(stage, procedure, rows, inputs, outputs);
    pointers[i] = &columns.emplace_back(*std::move(column));
  }
  procedure.run(rows, pointers, outputs);
}

}  // namespace runtime
}  // namespace pippin
