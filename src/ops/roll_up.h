#pragma once

#include "ops/build.h"

namespace pippin::ops {

/// One turn of a loop over a counter and a list of rows. It was lowered into a copy of a builder,
/// with two new inputs standing for those.
struct ListTurn {
  const graph::Graph& graph;
  ValueId counter = 0;  ///< The first value that the original builder lacks.
  ValueId list = 0;
  ValueId condition = 0;
  ValueId next_counter = 0;
  ValueId next_list = 0;
};

struct RolledUp {
  int64_t turns = 0;
  ValueId list = 0;
};

/// The loop as one recurrent layer, if the counter runs from 0 and turn i makes row
/// i + 1 from row i and from row i of a sequence, by products with constants and pointwise
/// functions. That is how converters spell a cell that the format lacks, such as PyTorch's GRU.
std::optional<RolledUp> roll_up(Builder& b, const ListTurn& turn, ValueId first_list);

}  // namespace pippin::ops
