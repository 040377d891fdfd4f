#pragma once

#include "classic/columns.h"

namespace pippin::classic {

/// Scores item k as the sum, over the items i that the user has, of
/// similarity(i, k) * (the user's score for i - shift(k)). The names are those of the stage's
/// features.
struct Recommender {
  struct Item {
    double shift = 0;
    std::vector<std::pair<int64_t, double>> similar;  ///< Positions in `items`, and similarities.
  };

  std::vector<Item> items;
  std::shared_ptr<const Sequence> ids;  ///< One for each item.
  std::string items_input;              ///< Scores by id; a sequence of ids scores each 1.
  std::string count_input;
  std::string restriction_input;  ///< If not empty, the only ids to recommend.
  std::string exclusion_input;
};

/// Gives the best items that the user doesn't have: their ids in a sequence output, their scores in
/// a dictionary output. Without a count it ranks them all.
Procedure item_recommender(Recommender model, const graph::Stage& stage);

}  // namespace pippin::classic
