#include "classic/neighbors.h"

#include <cmath>
#include <utility>

#include "base/fail.h"
#include "classic/predictor.h"

namespace pippin::classic {
namespace {

using Neighbor = std::pair<double, int64_t>;

/// Leaves the `count` nearest in `nearest`, as a heap; of equals, the first.
void find_nearest(std::span<const double> distances, int64_t count,
                  std::vector<Neighbor>& nearest) {
  nearest.clear();
  for (int64_t i = 0; i < std::ssize(distances); ++i) {
    if (std::ssize(nearest) == count) {
      if (!(distances[i] < nearest.front().first)) continue;
      std::ranges::pop_heap(nearest);
      nearest.pop_back();
    }
    require<InputError>(!std::isnan(distances[i]), "nearest neighbours can't be found for NaN");
    nearest.emplace_back(distances[i], i);
    std::ranges::push_heap(nearest);
  }
}

}  // namespace

Procedure nearest_neighbors(NearestNeighbors model, const graph::Stage& stage) {
  const int64_t samples = model.samples.size();
  require(model.labels != nullptr && size_of(*model.labels) == std::max<int64_t>(samples, 1),
          "it needs one label for each of its {} samples", samples);
  require(model.count > 0, "it looks at {} neighbours", model.count);
  const auto classes = std::make_shared<Sequence>(*model.labels);
  std::visit(
      [](auto& items) {
        std::ranges::sort(items);
        items.erase(std::ranges::unique(items).begin(), items.end());
      },
      *classes);
  Integers class_of = Vocabulary(classes).find_all(*std::exchange(model.labels, nullptr));
  Scorer scorer{.kernel = fmt::format("nearest neighbours, {} samples", samples),
                .bytes = model.samples.bytes() + bytes_of(class_of),
                .least_features = model.samples.width(),
                .takes_more_features = samples == 0,
                .dimensions = size_of(*classes)};
  scorer.score = [model = std::move(model), class_of = std::move(class_of)](const Matrix& x,
                                                                            const Matrix& votes) {
    std::vector<double> distances;
    std::vector<Neighbor> nearest;
    for (int64_t row = 0; row < x.rows(); ++row) {
      model.samples.compare(x[row], true, distances);
      find_nearest(distances, model.count, nearest);
      // Samples at no distance outweigh all others.
      const bool exact = std::ranges::count(nearest, 0, &Neighbor::first) > 0;
      for (const auto& [distance, sample] : nearest) {
        const double closeness =
            exact ? static_cast<double>(distance == 0) : 1 / std::sqrt(distance);
        votes[row][class_of[sample]] += model.by_distance ? closeness : 1;
      }
    }
  };
  return classifier(with_link(std::move(scorer), Link::normalize), classes, stage);
}

}  // namespace pippin::classic
