#pragma once

#include <span>

#include "pippin/table.h"

namespace pippin::graph {

/// A stage that is no neural network: trees, a feature transform, a custom model. It works on
/// columns; one prediction is a table of one row. Immutable, and called from many threads at once,
/// each with some hundred rows.
class Procedure {
 public:
  virtual ~Procedure() = default;

  /// For the plan, such as "tree ensemble, 500 trees".
  virtual std::string kernel() const = 0;

  /// The memory that it holds.
  virtual int64_t bytes() const = 0;

  /// Takes a column per input of the stage, null for an optional one that is absent, and sets one
  /// per output. By the declared kind, an input is:
  /// - int64, real: a dense int64 or float64 `Array` (rows);
  /// - array: a dense float64 `Array` (rows, ...), whose rows have an allowed shape;
  /// - string: a list of strings;
  /// - dictionary, sequence, image: a list of features of that kind and key type.
  /// Outputs may take any form of column; arrays are converted to their declared type afterwards.
  /// A value that doesn't suit throws `InputError`.
  virtual void run(int64_t rows, std::span<const Column* const> inputs,
                   std::span<Column> outputs) const = 0;
};

}  // namespace pippin::graph
