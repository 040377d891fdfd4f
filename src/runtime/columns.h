#pragma once

#include "graph/definition.h"

namespace pippin::runtime {

/// A column of one row. It may refer to the feature, which must outlive it.
Column column_of(const Feature& feature);

/// The rows [first, first + count), which may refer to the column.
Column rows_of(const Column& column, int64_t first, int64_t count);

/// The rows of all the parts, in memory of their own and the most compact form that holds them.
/// Numbers take the type that `feature` declares, or without it keep theirs.
Column concatenate(std::span<const Column> parts, const FeatureDescription* feature);

/// Checks the inputs against the stage, gives them the forms that a procedure takes, and runs it.
void run_on_columns(const graph::Stage& stage, const graph::Procedure& procedure, int64_t rows,
                    std::span<const Column* const> inputs, std::span<Column> outputs);

}  // namespace pippin::runtime
