#include "classic/trees.h"

#include <map>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "classic/forest.h"

namespace pippin::classic {
namespace {

using Test = TreeNode::Test;

// A leaf's number is a byte; near there a sweep costs as much as a walk anyway.
constexpr int64_t kMostSweptLeaves = 256;

/// Turns the nodes of a file into a `Forest`.
class Planter {
 public:
  explicit Planter(Forest& forest) : forest_(forest) {}

  /// `given` is sorted by id. The tree is laid out level by level.
  void add_tree(std::span<const TreeNode> given) {
    Forest::Tree tree{.root = static_cast<uint32_t>(forest_.nodes.size())};
    std::vector<std::pair<const TreeNode*, int>> queue{{&find_root(given), 0}};
    std::vector<bool> reached(given.size());
    for (size_t i = 0; i < queue.size(); ++i) {
      const auto [node, depth] = queue[i];
      require(!reached[node - given.data()], "node {} of tree {} has two parents", node->id,
              node->tree);
      reached[node - given.data()] = true;
      tree.depth = depth;
      if (node->test == Test::leaf) {
        add_leaf(*node);
        continue;
      }
      const bool true_is_right = add_branch(*node, tree.root + queue.size());
      queue.emplace_back(&find(given, true_is_right ? node->if_false : node->if_true), depth + 1);
      queue.emplace_back(&find(given, true_is_right ? node->if_true : node->if_false), depth + 1);
    }
    require(queue.size() == given.size(), "tree {} has nodes that its root doesn't lead to",
            given[0].tree);
    tree.dimension = only_dimension(given);
    forest_.trees.push_back(tree);
  }

  /// Prepares the trees that are small enough for sweeping.
  void finish() {
    forest_.value_starts.push_back(static_cast<uint32_t>(forest_.values.size()));
    std::vector<Forest::Tree*> swept;
    std::vector<std::vector<int64_t>> thresholds(forest_.probes.size());
    auto end = static_cast<uint32_t>(forest_.nodes.size());
    for (auto tree = forest_.trees.rbegin(); tree != forest_.trees.rend(); end = tree++->root) {
      if (end - tree->root >= 2 * kMostSweptLeaves) continue;
      swept.push_back(&*tree);
      for (uint32_t i = tree->root; i < end; ++i) {
        const Forest::Node& node = forest_.nodes[i];
        if (node.left != i) thresholds[node.probe].push_back(node.threshold);
      }
    }
    ranking_of_.resize(thresholds.size());
    for (uint32_t probe = 0; probe < thresholds.size(); ++probe) {
      if (!thresholds[probe].empty()) add_ranking(probe, std::move(thresholds[probe]));
    }
    std::ranges::reverse(swept);
    for (Forest::Tree* tree : swept) {
      tree->first_split = static_cast<uint32_t>(forest_.splits.size());
      tree->first_leaf = static_cast<uint32_t>(forest_.leaf_nodes.size());
      add_splits(*tree, tree->root);
    }
  }

 private:
  static const TreeNode& find(std::span<const TreeNode> given, int64_t id) {
    const auto found = std::ranges::lower_bound(given, id, {}, &TreeNode::id);
    require(found != given.end() && found->id == id, "tree {} has no node {}", given[0].tree, id);
    return *found;
  }

  static const TreeNode& find_root(std::span<const TreeNode> given) {
    std::vector<bool> is_child(given.size());
    for (const TreeNode& node : given) {
      if (node.test == Test::leaf) continue;
      for (const int64_t id : {node.if_true, node.if_false}) {
        is_child[&find(given, id) - given.data()] = true;
      }
    }
    const auto root = std::find(is_child.begin(), is_child.end(), false);
    require(root != is_child.end(), "tree {} has no root: its nodes make a circle", given[0].tree);
    return given[root - is_child.begin()];
  }

  static std::optional<int64_t> only_dimension(std::span<const TreeNode> given) {
    std::optional<int64_t> dimension;
    for (const TreeNode& node : given) {
      if (node.test != Test::leaf) continue;
      for (const auto& [index, value] : node.values) {
        if (dimension.value_or(index) != index) return std::nullopt;
        dimension = index;
      }
    }
    return dimension;
  }

  void add_node(const Forest::Node& node) {
    forest_.nodes.push_back(node);
    forest_.node_values.push_back(0);
    forest_.value_starts.push_back(static_cast<uint32_t>(forest_.values.size()));
  }

  void add_leaf(const TreeNode& node) {
    add_node({.left = static_cast<uint32_t>(forest_.nodes.size())});
    for (const auto& [dimension, value] : node.values) {
      require(dimension >= 0 && dimension < std::ssize(forest_.base),
              "node {} of tree {} adds to score {}, but there are {}", node.id, node.tree,
              dimension, forest_.base.size());
      if (value != 0) forest_.values.push_back({dimension, value});
      forest_.node_values.back() += value;
    }
  }

  /// Returns whether the test's true child is the right one.
  bool add_branch(const TreeNode& node, size_t left) {
    require(node.feature >= 0 && node.feature < kMaxWidth, "node {} of tree {} reads feature {}",
            node.id, node.tree, node.feature);
    const Test test = node.test;
    const bool true_is_right =
        test == Test::greater || test == Test::greater_equal || test == Test::equal;
    Forest::Probe probe{node.feature, node.missing_is_true == true_is_right};
    int64_t threshold = Forest::key_of(node.threshold);
    if (test == Test::equal || test == Test::not_equal) {
      probe.equals = node.threshold;
      threshold = 0;
    } else if (std::isnan(node.threshold)) {
      // No number passes the test.
      threshold = true_is_right ? INT64_MAX - 1 : INT64_MIN;
    } else if (test == Test::less || test == Test::greater_equal) {
      --threshold;
    }
    const auto [known, added] = probes_.try_emplace(
        {probe.feature, probe.missing_is_high,
         probe.equals ? std::optional(Forest::key_of(node.threshold)) : std::nullopt},
        forest_.probes.size());
    if (added) forest_.probes.push_back(probe);
    add_node({threshold, known->second, static_cast<uint32_t>(left)});
    return true_is_right;
  }

  void add_ranking(uint32_t probe, std::vector<int64_t> thresholds) {
    std::ranges::sort(thresholds);
    thresholds.erase(std::ranges::unique(thresholds).begin(), thresholds.end());
    thresholds.shrink_to_fit();
    const auto first_plane = static_cast<uint32_t>(forest_.plane_count);
    forest_.plane_count += ceil_div(std::ssize(thresholds), Forest::kPlaneRanks);
    ranking_of_[probe] = forest_.rankings.size();
    forest_.rankings.push_back({probe, first_plane, std::move(thresholds)});
  }

  void add_splits(Forest::Tree& tree, uint32_t index) {
    const Forest::Node node = forest_.nodes[index];
    if (node.left == index) {
      forest_.leaf_nodes.push_back(index);
      forest_.leaf_values.push_back(forest_.node_values[index]);
      return;
    }
    const auto next_leaf = [&] {
      return static_cast<uint8_t>(forest_.leaf_nodes.size() - tree.first_leaf);
    };
    const Forest::Ranking& ranking = forest_.rankings[ranking_of_[node.probe]];
    const int64_t rank =
        std::ranges::lower_bound(ranking.thresholds, node.threshold) - ranking.thresholds.begin();
    const size_t split = forest_.splits.size();
    forest_.splits.push_back(
        {static_cast<uint32_t>(ranking.first_plane + rank / Forest::kPlaneRanks),
         static_cast<int8_t>(rank % Forest::kPlaneRanks + INT8_MIN), next_leaf()});
    ++tree.split_count;
    add_splits(tree, node.left);
    forest_.splits[split].right_leaf = next_leaf();
    add_splits(tree, node.left + 1);
  }

  Forest& forest_;
  std::map<std::tuple<int64_t, bool, std::optional<int64_t>>, uint32_t> probes_;
  std::vector<size_t> ranking_of_;
};

int64_t bytes_of(const Forest& f) {
  using classic::bytes_of;
  int64_t total = bytes_of(f.probes) + bytes_of(f.trees) + bytes_of(f.nodes) +
                  bytes_of(f.node_values) + bytes_of(f.value_starts) + bytes_of(f.values) +
                  bytes_of(f.splits) + bytes_of(f.leaf_nodes) + bytes_of(f.leaf_values);
  for (const Forest::Ranking& ranking : f.rankings) total += bytes_of(ranking.thresholds);
  return total;
}

}  // namespace

Scorer tree_ensemble(std::vector<TreeNode> nodes, std::vector<double> base) {
  const auto place = [](const TreeNode& node) { return std::pair(node.tree, node.id); };
  std::ranges::sort(nodes, {}, place);
  if (const auto twin = std::ranges::adjacent_find(nodes, {}, place); twin != nodes.end()) {
    fail("tree {} has two nodes numbered {}", twin->tree, twin->id);
  }
  const auto forest = std::make_shared<Forest>();
  forest->base = std::move(base);
  Planter planter(*forest);
  for (auto first = nodes.begin(); first != nodes.end();) {
    const auto last = std::ranges::upper_bound(nodes, first->tree, {}, &TreeNode::tree);
    planter.add_tree({first, last});
    first = last;
  }
  planter.finish();
  int64_t features = 0;
  for (const Forest::Probe& probe : forest->probes)
    features = std::max(features, probe.feature + 1);
  return {.kernel = fmt::format("tree ensemble, {} trees", forest->trees.size()),
          .bytes = bytes_of(*forest),
          .least_features = features,
          .takes_more_features = true,
          .dimensions = std::ssize(forest->base),
          .score = [forest](const Matrix& x, const Matrix& y) { forest->score(x, y); }};
}

}  // namespace pippin::classic
