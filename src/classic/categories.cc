#include "classic/categories.h"

#include "base/fail.h"

namespace pippin::classic {
namespace {

/// Gathers rows that are mostly zero, as arrays or as dictionaries.
class SparseRows {
 public:
  SparseRows(int64_t rows, int64_t width, const FeatureDescription& output)
      : output_(output), dense_(is_dense() ? rows : 0, width) {}

  /// Unknown positions are skipped.
  void add(std::span<const int64_t> positions, std::span<const double> values) {
    Integers keys;
    std::vector<double> kept;
    for (size_t i = 0; i < positions.size(); ++i) {
      if (positions[i] == Vocabulary::kUnknown) continue;
      if (is_dense()) {
        dense_[row_][positions[i]] = values[i];
      } else {
        keys.push_back(positions[i]);
        kept.push_back(values[i]);
      }
    }
    ++row_;
    if (is_dense()) return;
    sparse_.emplace_back(
        Dictionary{std::make_shared<const Sequence>(std::move(keys)), std::move(kept)});
  }

  Column finish() && { return is_dense() ? dense_.column(output_) : Column(std::move(sparse_)); }

 private:
  bool is_dense() const { return output_.kind == FeatureKind::array; }

  const FeatureDescription& output_;
  Matrix dense_;
  std::vector<Feature> sparse_;
  int64_t row_ = 0;
};

bool holds_strings(const Sequence& items) { return std::holds_alternative<Strings>(items); }

/// A feature that holds one of these items, or a collection of them.
void expect_items(const FeatureDescription& feature, const Sequence& items) {
  if (feature.kind == FeatureKind::sequence || feature.kind == FeatureKind::dictionary) {
    require(feature.string_keys == holds_strings(items), "its feature '{}' must hold {}",
            feature.name, holds_strings(items) ? "strings" : "integers");
  } else if (holds_strings(items)) {
    expect_kind(feature, {FeatureKind::string});
  } else {
    expect_numeric(feature);
  }
}

void expect_sparse_output(const graph::Stage& stage) {
  expect_features(stage, 1, 1);
  expect_kind(stage.outputs[0], {FeatureKind::array, FeatureKind::dictionary});
  expect_items(stage.outputs[0], Integers{});
}

Sequence map_items(const Vocabulary& from, const Sequence& to, const Sequence& items,
                   std::string_view input) {
  const Integers positions = from.find_all(items);
  return std::visit(
      [&]<class List>(const List& targets) {
        List result;
        for (size_t i = 0; i < positions.size(); ++i) {
          const bool known = positions[i] != Vocabulary::kUnknown;
          require<InputError>(known || std::ssize(targets) > from.size(),
                              "item {} of input '{}' is none of the model's categories", i, input);
          result.push_back(known ? targets[positions[i]] : targets.back());
        }
        return Sequence(std::move(result));
      },
      to);
}

}  // namespace

Procedure one_hot_encoder(const Vocabulary& categories, bool must_know, const graph::Stage& stage) {
  expect_sparse_output(stage);
  const FeatureDescription& input = stage.inputs[0];
  if (input.kind != FeatureKind::string) expect_numeric(input);
  expect_items(input, categories.items());
  return make_procedure(
      "one-hot encoder", categories.bytes(),
      [=, output = stage.outputs[0]](int64_t rows, Inputs inputs, std::span<Column> outputs) {
        SparseRows result(rows, categories.size(), output);
        for (const int64_t& position : categories.find_all(inputs[0], input, must_know)) {
          result.add({&position, 1}, std::array{1.0});
        }
        outputs[0] = std::move(result).finish();
      });
}

Procedure dictionary_vectorizer(const Vocabulary& keys, const graph::Stage& stage) {
  expect_sparse_output(stage);
  const FeatureDescription& input = stage.inputs[0];
  expect_kind(input, {FeatureKind::dictionary});
  expect_items(input, keys.items());
  return make_procedure(
      "dictionary vectorizer", keys.bytes(),
      [=, output = stage.outputs[0]](int64_t rows, Inputs inputs, std::span<Column> outputs) {
        require<InputError>(inputs[0] != nullptr, "input '{}' is missing", input.name);
        SparseRows result(rows, keys.size(), output);
        for (int64_t row = 0; row < rows; ++row) {
          const auto& entries = entry<Dictionary>(inputs[0], row);
          result.add(keys.find_all(*entries.keys), entries.values);
        }
        outputs[0] = std::move(result).finish();
      });
}

Procedure categorical_mapping(const Vocabulary& from, Sequence to, const graph::Stage& stage) {
  expect_features(stage, 1, 1);
  const FeatureDescription& input = stage.inputs[0];
  const FeatureDescription& output = stage.outputs[0];
  expect_items(input, from.items());
  expect_items(output, to);
  const bool sequences = input.kind == FeatureKind::sequence;
  for (const auto* feature : {&input, &output}) {
    sequences ? expect_kind(*feature, {FeatureKind::sequence})
              : expect_kind(*feature, {FeatureKind::string, FeatureKind::int64});
  }
  return make_procedure(
      "categorical mapping", 2 * from.bytes(),
      [=, to = std::move(to)](int64_t rows, Inputs inputs, std::span<Column> outputs) {
        if (!sequences) {
          Integers positions = from.find_all(inputs[0], input, size_of(to) == from.size());
          std::ranges::replace(positions, Vocabulary::kUnknown, from.size());
          outputs[0] = column_of_items(to, positions);
          return;
        }
        require<InputError>(inputs[0] != nullptr, "input '{}' is missing", input.name);
        auto& result = outputs[0].emplace<std::vector<Feature>>();
        for (int64_t row = 0; row < rows; ++row) {
          result.emplace_back(map_items(from, to, entry<Sequence>(inputs[0], row), input.name));
        }
      });
}

}  // namespace pippin::classic
