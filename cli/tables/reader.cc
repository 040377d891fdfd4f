#include "tables/reader.h"

#include <utility>

#include "arrays.h"
#include "terminal.h"
#include "values.h"

namespace pippin::cli {
namespace {

constexpr size_t kBatchRows = 4096;
constexpr int64_t kBatchBytes = 4 << 20;

std::optional<Shape> row_shape(const std::optional<Feature>& value) {
  if (!value) return std::nullopt;
  const auto* array = std::get_if<Array>(&*value);
  return array ? array->shape : Shape{};
}

std::string loosened(std::string_view name) {
  std::string key = lower_case(trimmed(name));
  std::erase_if(key, [](char letter) { return letter == ' ' || letter == '_' || letter == '-'; });
  return key;
}

}  // namespace

Batcher::Batcher(std::span<const FeatureDescription> inputs, Consumer consume)
    : inputs_(inputs), consume_(std::move(consume)), columns_(inputs.size()) {}

void Batcher::add(std::span<std::optional<Feature>> row, int64_t row_number) {
  // The rows of a batch have the same inputs in the same shapes.
  if (!std::ranges::equal(row, columns_, {}, row_shape, &Values::shape)) flush();
  for (size_t i = 0; i < row.size(); ++i) {
    Values& column = columns_[i];
    if (row_numbers_.empty()) column.shape = row_shape(row[i]);
    if (!row[i]) continue;
    bytes_ += 8 * column.shape->elements();
    if (const auto* real = std::get_if<double>(&*row[i])) {
      column.reals.push_back(*real);
    } else if (const auto* integer = std::get_if<int64_t>(&*row[i])) {
      column.integers.push_back(*integer);
    } else if (const auto* array = std::get_if<Array>(&*row[i])) {
      for_each_offset(*array, [&](int64_t at) { column.reals.push_back(element_at(*array, at)); });
    } else if (auto* text = std::get_if<std::string>(&*row[i])) {
      column.strings.push_back(std::move(*text));
    } else {
      column.others.push_back(std::move(*row[i]));
    }
  }
  row_numbers_.push_back(row_number);
  if (row_numbers_.size() == kBatchRows || bytes_ >= kBatchBytes) flush();
}

void Batcher::flush() {
  if (row_numbers_.empty()) return;
  Batch batch{.row_numbers = std::exchange(row_numbers_, {})};
  for (size_t i = 0; i < columns_.size(); ++i) {
    Values values = std::exchange(columns_[i], {});
    if (!values.shape) continue;
    Shape shape = {std::ssize(batch.row_numbers)};
    for (const int64_t size : *values.shape) shape.push_back(size);
    Column& column = batch.table[inputs_[i].name];
    if (!values.strings.empty()) {
      column = std::move(values.strings);
    } else if (!values.others.empty()) {
      column = std::move(values.others);
    } else {
      column = values.integers.empty() ? array_of(std::move(values.reals), shape)
                                       : array_of(std::move(values.integers), shape);
    }
  }
  bytes_ = 0;
  consume_(batch);
}

bool is_json_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return extension == ".json" || extension == ".jsonl" || extension == ".ndjson";
}

bool is_table_name(const std::string& path) {
  const std::string extension = extension_of(path);
  return is_json_name(path) || extension == ".csv" || extension == ".tsv" || extension == ".txt";
}

ColumnIndex::ColumnIndex(std::span<const std::string> columns) {
  for (size_t i = 0; i < columns.size(); ++i) {
    exact_.emplace(columns[i], i);
    loose_.emplace(loosened(columns[i]), i);
  }
}

std::optional<size_t> ColumnIndex::find(const std::string& name) const {
  auto [first, last] = exact_.equal_range(name);
  if (first == last) std::tie(first, last) = loose_.equal_range(loosened(name));
  if (first == last) return std::nullopt;
  if (std::next(first) != last) {
    refuse("columns {} and {} are both named '{}'", first->second + 1, std::next(first)->second + 1,
           name);
  }
  return first->second;
}

}  // namespace pippin::cli
