#include "classic/recommender.h"

#include <cmath>

#include "base/fail.h"

namespace pippin::classic {
namespace {

class Ranker {
 public:
  Ranker(Recommender model, const graph::Stage& stage)
      : items_(std::move(model.items)),
        ids_(model.ids),
        inputs_(stage.inputs),
        outputs_(stage.outputs),
        owned_(collection(model.items_input)),
        count_(find_feature(inputs_, model.count_input)),
        restriction_(collection(model.restriction_input)),
        exclusion_(collection(model.exclusion_input)) {
    require(owned_.has_value(), "it has no input '{}' for the user's items", model.items_input);
    require(ids_.size() == std::ssize(items_), "it has {} ids for {} items", ids_.size(),
            items_.size());
    if (count_) expect_kind(inputs_[*count_], {FeatureKind::int64});
    for (const FeatureDescription& output : outputs_) {
      expect_kind(output, {FeatureKind::sequence, FeatureKind::dictionary});
    }
  }

  int64_t bytes() const {
    int64_t total = ids_.bytes() + bytes_of(items_);
    for (const Recommender::Item& item : items_) total += bytes_of(item.similar);
    return total;
  }

  void operator()(int64_t rows, Inputs inputs, std::span<Column> outputs) const {
    for (Column& output : outputs) output = std::vector<Feature>();
    for (int64_t row = 0; row < rows; ++row) {
      const Dictionary best = recommend(inputs, row);
      for (size_t i = 0; i < outputs.size(); ++i) {
        const bool scores = outputs_[i].kind == FeatureKind::dictionary;
        std::get<std::vector<Feature>>(outputs[i]).push_back(scores ? Feature(best) : *best.keys);
      }
    }
  }

 private:
  std::optional<size_t> collection(std::string_view name) const {
    const auto index = find_feature(inputs_, name);
    if (!index) return index;
    expect_kind(inputs_[*index], {FeatureKind::dictionary, FeatureKind::sequence});
    require(inputs_[*index].string_keys == std::holds_alternative<Strings>(ids_.items()),
            "input '{}' has ids of another type than its items", name);
    return index;
  }

  /// Positions in `items_`, or `kUnknown`.
  Integers listed(Inputs inputs, std::optional<size_t> input, int64_t row) const {
    if (!input || inputs[*input] == nullptr) return {};
    return ids_.find_all(inputs_[*input].kind == FeatureKind::sequence
                             ? entry<Sequence>(inputs[*input], row)
                             : *entry<Dictionary>(inputs[*input], row).keys);
  }

  std::vector<double> score(Inputs inputs, const Integers& owned, int64_t row) const {
    std::vector<double> scores(items_.size());
    const bool rated = inputs_[*owned_].kind == FeatureKind::dictionary;
    for (size_t i = 0; i < owned.size(); ++i) {
      if (owned[i] == Vocabulary::kUnknown) continue;
      const double rating = rated ? entry<Dictionary>(inputs[*owned_], row).values[i] : 1;
      for (const auto& [other, similarity] : items_[owned[i]].similar) {
        scores[other] += similarity * (rating - items_[other].shift);
      }
    }
    return scores;
  }

  Dictionary recommend(Inputs inputs, int64_t row) const {
    const Integers owned = listed(inputs, owned_, row);
    const Integers only = listed(inputs, restriction_, row);
    std::vector<bool> allowed(items_.size(), only.empty());
    const auto mark = [&](const Integers& positions, bool value) {
      for (const int64_t i : positions) {
        if (i != Vocabulary::kUnknown) allowed[i] = value;
      }
    };
    mark(only, true);
    mark(owned, false);
    mark(listed(inputs, exclusion_, row), false);

    const std::vector<double> scores = score(inputs, owned, row);
    std::vector<std::pair<double, int64_t>> ranked;
    for (int64_t i = 0; i < std::ssize(items_); ++i) {
      if (allowed[i] && !std::isnan(scores[i])) ranked.emplace_back(-scores[i], i);
    }
    int64_t count = std::ssize(ranked);
    if (count_ && inputs[*count_] != nullptr) {
      const int64_t wanted = std::get<Array>(*inputs[*count_]).as<int64_t>()[row];
      require<InputError>(wanted >= 0, "input '{}' is negative", inputs_[*count_].name);
      count = std::min(count, wanted);
    }
    std::ranges::partial_sort(ranked, ranked.begin() + count);
    Dictionary best;
    std::visit(
        [&]<class List>(const List& ids) {
          List keys;
          for (const auto& [negated, i] : std::span(ranked).first(count)) {
            keys.push_back(ids[i]);
            best.values.push_back(scores[i]);
          }
          best.keys = std::make_shared<const Sequence>(std::move(keys));
        },
        ids_.items());
    return best;
  }

  std::vector<Recommender::Item> items_;
  Vocabulary ids_;
  std::vector<FeatureDescription> inputs_;
  std::vector<FeatureDescription> outputs_;
  std::optional<size_t> owned_;
  std::optional<size_t> count_;
  std::optional<size_t> restriction_;
  std::optional<size_t> exclusion_;
};

}  // namespace

Procedure item_recommender(Recommender model, const graph::Stage& stage) {
  const std::string kernel =
      fmt::format("item similarity recommender, {} items", model.items.size());
  Ranker ranker(std::move(model), stage);
  const int64_t bytes = ranker.bytes();
  return make_procedure(kernel, bytes, std::move(ranker));
}

}  // namespace pippin::classic
