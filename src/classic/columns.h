#pragma once

#include <functional>
#include <unordered_map>

#include "graph/definition.h"

// What the classical models share: reading and making columns.
namespace pippin::classic {

using Inputs = std::span<const Column* const>;
using Procedure = std::shared_ptr<const graph::Procedure>;
using Strings = std::vector<std::string>;
using Integers = std::vector<int64_t>;

/// The most values in one row of an array that a model makes.
inline constexpr int64_t kMaxWidth = int64_t{1} << 24;

/// `run` is `Procedure::run`.
Procedure make_procedure(std::string kernel, int64_t bytes,
                         std::function<void(int64_t rows, Inputs, std::span<Column>)> run);

template <class T>
int64_t bytes_of(const std::vector<T>& values) {
  return static_cast<int64_t>(values.size() * sizeof(T));
}

inline int64_t size_of(const Sequence& sequence) {
  return std::visit([](const auto& items) { return std::ssize(items); }, sequence);
}

/// Dense rows of doubles.
class Matrix {
 public:
  /// The elements are zero.
  Matrix(int64_t rows, int64_t width);
  /// Shares a column of numbers or arrays, or converts it. Throws `InputError` for any other.
  explicit Matrix(const Column* column);
  /// The columns side by side.
  static Matrix join(Inputs columns);

  int64_t rows() const { return array_.shape[0]; }
  int64_t width() const { return width_; }
  std::span<double> operator[](int64_t row) const {
    return {array_.as<double>() + row * width_, static_cast<size_t>(width_)};
  }

  /// As a column of the declared output.
  Column column(const FeatureDescription& output) const;
  const Array& array() const { return array_; }

 private:
  Array array_;
  int64_t width_ = 0;
};

/// A column of strings or int64 with the items at these positions.
Column column_of_items(const Sequence& items, std::span<const int64_t> positions);

/// Finds the positions of strings or integers in a list. Of equal items, the first counts.
class Vocabulary {
 public:
  static constexpr int64_t kUnknown = -1;

  explicit Vocabulary(std::shared_ptr<const Sequence> items);

  const Sequence& items() const { return *items_; }
  int64_t size() const { return size_of(*items_); }
  int64_t bytes() const;

  int64_t find(std::string_view item) const;
  int64_t find(int64_t item) const;
  Integers find_all(const Sequence& items) const;
  /// For a column of strings or of single numbers. With `must_know`, an unknown item throws
  /// `InputError`.
  Integers find_all(const Column* column, const FeatureDescription& input, bool must_know) const;

 private:
  std::shared_ptr<const Sequence> items_;
  std::unordered_map<std::string_view, int64_t> strings_;
  std::unordered_map<int64_t, int64_t> integers_;
};

/// Throws `ModelError` unless the stage has so many inputs and outputs.
void expect_features(const graph::Stage& stage, size_t inputs, size_t outputs);
/// Throws `ModelError` unless the feature is of one of these kinds.
void expect_kind(const FeatureDescription& feature, std::initializer_list<FeatureKind> kinds);
/// Likewise, for a number or an array.
void expect_numeric(const FeatureDescription& feature);

/// The position of the feature of this name; absent if the name is empty or unknown.
std::optional<size_t> find_feature(const std::vector<FeatureDescription>& features,
                                   std::string_view name);

/// Row `row` of a column of dictionaries or sequences.
template <class T>
const T& entry(const Column* column, int64_t row) {
  return std::get<T>(std::get<std::vector<Feature>>(*column)[row]);
}

}  // namespace pippin::classic
