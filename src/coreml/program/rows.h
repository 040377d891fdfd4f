#pragma once

#include "coreml/program/value.h"

// An unrolled loop often fills a tensor a row at a time, as coremltools makes of PyTorch's GRU.
// Copying the tensor for each row would be quadratic, so the rows stay apart until all is read.
namespace pippin::coreml::program {

/// The same elements with no row written yet.
Value split_rows(graph::Builder& b, ValueId x);

/// `index` lies inside the first axis, which has size 1 in a row.
ValueId read_row(graph::Builder& b, const Value& x, int64_t index);
Value write_row(const Value& x, int64_t index, ValueId row);

ValueId join_rows(graph::Builder& b, const Value& x);

}  // namespace pippin::coreml::program
