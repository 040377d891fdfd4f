#include <numeric>

#include "base/fail.h"
#include "classic/neighbors.h"
#include "classic/recommender.h"
#include "classic/suppression.h"
#include "classic/svm.h"
#include "classic/trees.h"
#include "coreml/classic/read.h"
#include "coreml/description.h"
#include "coreml/limits.h"

namespace pippin::coreml {
namespace {

using classic::Link;
using classic::Procedure;
using classic::Scorer;
using classic::Svm;
using graph::Stage;

/// Messages that each hold a repeated double as field 1.
std::vector<std::vector<double>> read_rows(const Message& message, uint32_t field) {
  std::vector<std::vector<double>> rows;
  for (const Message& row : message.messages(field)) rows.push_back(row.doubles(1));
  return rows;
}

Link read_link(const Message& model, uint32_t field, std::initializer_list<Link> links) {
  return links.begin()[model.choice(field, "post-evaluation transform", links.size())];
}

/// With two labels and one score, that is the second label's probability.
Procedure classify(Scorer scorer, const Message& model, const Stage& stage) {
  const auto labels = read_labels(model);
  if (labels != nullptr && classic::size_of(*labels) == 2 && scorer.dimensions == 1) {
    scorer = with_link(std::move(scorer), Link::complement);
  }
  return classic::classifier(std::move(scorer), labels, stage);
}

classic::TreeNode read_tree_node(const Message& message) {
  classic::TreeNode node;
  message.for_each([&](const Field& field) {
    switch (field.number()) {
      case 1:
        node.tree = field.integer();
        break;
      case 2:
        node.id = field.integer();
        break;
      case 10:
        node.feature = field.integer();
        break;
      case 11:
        node.threshold = field.float64();
        break;
      case 12:
        node.if_true = field.integer();
        break;
      case 13:
        node.if_false = field.integer();
        break;
      case 14:
        node.missing_is_true = field.integer() != 0;
        break;
      case 20:
        node.values.emplace_back(field.message().integer(1), field.message().float64(2));
        break;
      default:
        break;
    }
  });
  node.test = static_cast<classic::TreeNode::Test>(message.choice(3, "node behaviour", 7));
  return node;
}

Scorer read_trees(const Message& model) {
  const Message ensemble = model.message(1);
  std::vector<double> base = ensemble.doubles(3);
  const int64_t dimensions = ensemble.integer(2);
  require(dimensions > 0 && dimensions <= kMaxClasses, "it has {} scores; the limit is {}",
          dimensions, kMaxClasses);
  if (base.empty()) base.resize(dimensions);
  require(std::ssize(base) == dimensions, "it has {} base values for {} scores", base.size(),
          dimensions);
  std::vector<classic::TreeNode> nodes;
  ensemble.for_each([&](const Field& field) {
    if (field.number() != 1) return;
    require(!field.text().empty(), "a tree's node is empty");
    nodes.push_back(read_tree_node(field.message()));
  });
  return with_link(
      classic::tree_ensemble(std::move(nodes), std::move(base)),
      read_link(model, 2, {Link::none, Link::softmax, Link::logistic, Link::softmax_after_zero}));
}

/// The sparse vectors are in field `vectors`, and the dense ones in the next.
Svm read_svm(const Message& model, uint32_t vectors) {
  std::vector<classic::Points::Sparse> sparse;
  for (const Message& vector : model.message(vectors).messages(1)) {
    auto& entries = sparse.emplace_back();
    for (const Message& node : vector.messages(1)) {
      entries.emplace_back(checked_size(node.integer(1), "a sparse index", 1) - 1, node.float64(2));
    }
  }
  Svm svm{sparse.empty() ? classic::Points(read_rows(model.message(vectors + 1), 1))
                         : classic::Points(std::move(sparse))};
  const auto kernel = model.message(1).one_of(1, 4);
  require(kernel.has_value(), "it names no kernel");
  svm.kernel = static_cast<Svm::Kernel>(kernel->number() - 1);
  const Message params = kernel->message();
  const bool polynomial = svm.kernel == Svm::Kernel::polynomial;
  svm.gamma = params.float64(polynomial ? 3 : 1);
  svm.constant = params.float64(2);
  if (polynomial) svm.degree = params.integer(1);
  return svm;
}

std::string name_in(const Message& model, uint32_t field) { return std::string(model.text(field)); }

}  // namespace

void count_tree_nodes(const Message& model, const Bytes& file) {
  PartCounter count(file, kMaxTreeNodes, "nodes");
  model.message(1).for_each([&](const Field& field) {
    if (field.number() == 1) count.add(field.text().data());
  });
}

Procedure read_glm_regressor(const Message& model, const Stage& stage) {
  const Link link = read_link(model, 3, {Link::none, Link::logistic, Link::probit});
  return regressor(with_link(classic::linear(read_rows(model, 1), model.doubles(2)), link), stage);
}

Procedure read_glm_classifier(const Message& model, const Stage& stage) {
  Scorer scorer = classic::linear(read_rows(model, 1), model.doubles(2));
  const Link link = read_link(model, 3, {Link::logistic, Link::probit});
  const bool one_versus_rest = model.choice(4, "class encoding", 2) == 1;
  if (scorer.dimensions == 1) return classify(with_link(std::move(scorer), link), model, stage);
  if (one_versus_rest) {
    return classify(with_link(with_link(std::move(scorer), link), Link::normalize), model, stage);
  }
  require(link == Link::logistic, "a probit classifier with a reference class takes two classes");
  return classify(with_link(std::move(scorer), Link::softmax_after_zero), model, stage);
}

Procedure read_tree_regressor(const Message& model, const Stage& stage) {
  return regressor(read_trees(model), stage);
}

Procedure read_tree_classifier(const Message& model, const Stage& stage) {
  return classify(read_trees(model), model, stage);
}

Procedure read_svm_regressor(const Message& model, const Stage& stage) {
  Svm svm = read_svm(model, 2);
  svm.coefficients = {model.message(4).doubles(1)};
  svm.rho = {model.float64(5)};
  return regressor(support_vector_regressor(std::move(svm)), stage);
}

Procedure read_svm_classifier(const Message& model, const Stage& stage) {
  Svm svm = read_svm(model, 3);
  svm.class_sizes = model.integers(2);
  svm.coefficients = read_rows(model, 5);
  svm.rho = model.doubles(6);
  svm.slopes = model.doubles(7);
  svm.offsets = model.doubles(8);
  return classify(support_vector_classifier(std::move(svm)), model, stage);
}

Procedure read_nearest_neighbors(const Message& model, const Stage& stage) {
  std::vector<std::vector<double>> samples;
  for (const Message& sample : model.message(1).messages(2)) {
    const auto values = sample.floats(1);
    samples.emplace_back(values.begin(), values.end());
  }
  auto labels = read_labels(model);
  if (samples.empty()) {
    const auto fallback = model.one_of(110, 111);
    require(fallback.has_value(), "it has neither samples nor a default label");
    labels = fallback->number() == 110
                 ? std::make_shared<Sequence>(classic::Strings{std::string(fallback->text())})
                 : std::make_shared<Sequence>(classic::Integers{fallback->integer()});
  }
  return classic::nearest_neighbors(
      {classic::Points(samples), labels, model.message(3).integer(1), model.has(210)}, stage);
}

Procedure read_recommender(const Message& model, const Stage& stage) {
  classic::Recommender result{.ids = read_labels(model, 2, 3),
                              .items_input = name_in(model, 10),
                              .count_input = name_in(model, 11),
                              .restriction_input = name_in(model, 12),
                              .exclusion_input = name_in(model, 13)};
  const bool listed = result.ids != nullptr && classic::size_of(*result.ids) > 0;
  if (listed) result.items.resize(classic::size_of(*result.ids));
  const auto position = [&](const Message& item) {
    const int64_t id = item.integer(1);
    const int64_t bound = listed ? std::ssize(result.items) : kMaxUnlistedItems;
    require(id >= 0 && id < bound, "it has an item numbered {}, outside 0..{}", id, bound - 1);
    if (id >= std::ssize(result.items)) result.items.resize(id + 1);
    return id;
  };
  for (const Message& entry : model.messages(1)) {
    classic::Recommender::Item item{.shift = entry.float64(3)};
    for (const Message& other : entry.messages(2)) {
      item.similar.emplace_back(position(other), other.float64(2));
    }
    const int64_t own = position(entry);
    result.items[own] = std::move(item);
  }
  if (!listed) {
    classic::Integers ids(result.items.size());
    std::iota(ids.begin(), ids.end(), 0);
    result.ids = std::make_shared<Sequence>(std::move(ids));
  }
  return item_recommender(std::move(result), stage);
}

void declare_thresholds(const Message& suppression, Stage& stage) {
  for (const uint32_t field : {202, 203}) {
    const std::string name = name_in(suppression, field);
    if (name.empty() || classic::find_feature(stage.inputs, name)) continue;
    stage.inputs.push_back({.name = name, .kind = FeatureKind::real, .optional = true});
  }
}

Procedure read_suppression(const Message& model, const Stage& stage) {
  return classic::non_maximum_suppression({.per_class = model.message(1).flag(1),
                                           .iou_threshold = model.float64(110),
                                           .confidence_threshold = model.float64(111),
                                           .confidence_input = name_in(model, 200),
                                           .coordinates_input = name_in(model, 201),
                                           .iou_threshold_input = name_in(model, 202),
                                           .confidence_threshold_input = name_in(model, 203),
                                           .confidence_output = name_in(model, 210),
                                           .coordinates_output = name_in(model, 211)},
                                          stage);
}

}  // namespace pippin::coreml
