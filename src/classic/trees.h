#pragma once

#include "classic/predictor.h"

namespace pippin::classic {

struct TreeNode {
  enum class Test : uint8_t { less_equal, less, greater_equal, greater, equal, not_equal, leaf };

  int64_t tree = 0;
  int64_t id = 0;  ///< Within its tree.
  Test test = Test::leaf;
  bool missing_is_true = false;  ///< Where NaN goes.
  int64_t feature = 0;
  double threshold = 0;
  int64_t if_true = 0;
  int64_t if_false = 0;
  std::vector<std::pair<int64_t, double>> values;  ///< What a leaf adds, and to which score.
};

/// Sums `base` and one leaf of each tree. Throws `ModelError` unless the nodes make trees.
Scorer tree_ensemble(std::vector<TreeNode> nodes, std::vector<double> base);

}  // namespace pippin::classic
