#pragma once

#include "pippin/feature.h"

namespace pippin {

/// A dictionary for each row, all with the same keys.
struct DictionaryColumn {
  std::shared_ptr<const Sequence> keys;
  Array values;  ///< Dense float64 (rows, keys).
};

/// One feature for many rows. An `Array` has the rows on its first axis, so a column of numbers has
/// rank one. Pictures, sequences and all that differs in shape from row to row is a list of
/// features.
using Column =
    std::variant<Array, std::vector<std::string>, DictionaryColumn, std::vector<Feature>>;

/// Columns of equal length, by feature name.
using Table = std::map<std::string, Column, std::less<>>;

PIPPIN_API int64_t row_count(const Column& column);

/// One row of a column. An array's row shares its elements; a row of numbers is a number.
PIPPIN_API Feature row_of(const Column& column, int64_t row);

}  // namespace pippin
