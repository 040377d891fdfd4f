#pragma once

#include "classic/points.h"

namespace pippin::classic {

struct NearestNeighbors {
  Points samples;
  std::shared_ptr<const Sequence> labels;  ///< One for each sample; with no samples, the default.
  int64_t count = 1;
  bool by_distance = false;  ///< A neighbour's vote is one over its Euclidean distance.
};

/// A classifier whose probabilities are the shares of the vote. A tie goes to the lowest label.
Procedure nearest_neighbors(NearestNeighbors model, const graph::Stage& stage);

}  // namespace pippin::classic
