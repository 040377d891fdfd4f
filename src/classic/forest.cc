#include "classic/forest.h"

#include <array>

namespace pippin::classic {
namespace {

constexpr int64_t kBlock = simd::kSweepRows;
// Walks that run side by side, to hide each other's loads.
constexpr int kLanes = 8;
// A sweep costs the same for any number of rows; below this many, walking is cheaper.
constexpr int64_t kFewestSweptRows = 40;
// With more scores, a block that isn't full would take far more memory than its results.
constexpr int64_t kMostPaddedScores = 4096;

using Lanes = std::array<uint32_t, kLanes>;

/// Moves each lane down to its leaf. Lane i finds probe p at `keys[p * stride + i * lane_step]`.
template <int64_t stride, int lane_step>
void walk(const Forest& forest, const int64_t* keys, int depth, Lanes& at) {
  const Forest::Node* nodes = forest.nodes.data();
  for (bool moved = true; moved && depth > 0; --depth) {
    uint32_t changes = 0;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kLanes; ++i) {
      const Forest::Node& node = nodes[at[i]];
      const uint32_t next =
          node.left + (keys[node.probe * stride + i * lane_step] > node.threshold ? 1 : 0);
      changes |= next ^ at[i];
      at[i] = next;
    }
    moved = changes != 0;
  }
}

/// Score d is at `sums[d * stride]`.
void add_leaf(const Forest& forest, const Forest::Tree& tree, uint32_t node, double* sums,
              int64_t stride) {
  if (tree.dimension) {
    sums[*tree.dimension * stride] += forest.node_values[node];
    return;
  }
  for (uint32_t i = forest.value_starts[node]; i < forest.value_starts[node + 1]; ++i) {
    sums[forest.values[i].dimension * stride] += forest.values[i].value;
  }
}

void score_row(const Forest& forest, std::span<const double> row, std::vector<int64_t>& keys,
               std::span<double> sums) {
  for (size_t p = 0; p < forest.probes.size(); ++p) {
    keys[p] = forest.probes[p].key(row[forest.probes[p].feature]);
  }
  std::ranges::copy(forest.base, sums.begin());
  for (std::span trees(forest.trees); !trees.empty();) {
    const size_t count = std::min<size_t>(trees.size(), kLanes);
    Lanes at{};
    int depth = 0;
    for (size_t i = 0; i < count; ++i) {
      at[i] = trees[i].root;
      depth = std::max(depth, trees[i].depth);
    }
    walk<1, 0>(forest, keys.data(), depth, at);
    for (size_t i = 0; i < count; ++i) add_leaf(forest, trees[i], at[i], sums.data(), 1);
    trees = trees.subspan(count);
  }
}

/// Scores up to `kBlock` rows at a time, tree by tree. It adds in the order that `score_row` does.
class BlockScorer {
 public:
  explicit BlockScorer(const Forest& forest)
      : forest_(forest),
        keys_(std::max<size_t>(forest.probes.size(), 1) * kBlock),
        planes_(forest.plane_count * kBlock),
        sums_(forest.base.size() * kBlock) {}

  void score(const Matrix& features, int64_t first, int64_t rows, const Matrix& scores) {
    for (size_t p = 0; p < forest_.probes.size(); ++p) {
      const Forest::Probe probe = forest_.probes[p];
      int64_t* keys = &keys_[p * kBlock];
      const double* column = &features[first][probe.feature];
      const int64_t width = features.width();
      for (int64_t row = 0; row < rows; ++row) keys[row] = probe.key(column[row * width]);
    }
    for (const Forest::Ranking& ranking : forest_.rankings) fill_planes(ranking);
    for (size_t d = 0; d < forest_.base.size(); ++d) {
      std::fill_n(&sums_[d * kBlock], kBlock, forest_.base[d]);
    }
    for (const Forest::Tree& tree : forest_.trees) {
      tree.split_count > 0 ? sweep(tree) : walk_rows(tree, rows);
    }
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t d = 0; d < scores.width(); ++d) scores[first + row][d] = sums_[d * kBlock + row];
    }
  }

 private:
  void fill_planes(const Forest::Ranking& ranking) {
    const int64_t* keys = &keys_[ranking.probe * kBlock];
    const int64_t* thresholds = ranking.thresholds.data();
    const int64_t count = std::ssize(ranking.thresholds);
    std::array<int32_t, kBlock> ranks{};
    for (int64_t start = 0; start < kBlock; start += kLanes) {
      // Binary searches without branches.
      std::array<const int64_t*, kLanes> low{};
      low.fill(thresholds);
      for (int64_t size = count; size > 1; size -= size / 2) {
#pragma GCC unroll 8
        for (int i = 0; i < kLanes; ++i) {
          const int64_t* middle = low[i] + size / 2;
          low[i] = *middle < keys[start + i] ? middle : low[i];
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kLanes; ++i) {
        ranks[start + i] =
            static_cast<int32_t>(low[i] - thresholds) + (*low[i] < keys[start + i] ? 1 : 0);
      }
    }
    int8_t* plane = &planes_[ranking.first_plane * kBlock];
    for (int32_t first = 0; first < count; first += Forest::kPlaneRanks, plane += kBlock) {
      for (int64_t row = 0; row < kBlock; ++row) {
        plane[row] = static_cast<int8_t>(std::clamp(ranks[row] - first, 0, 255) + INT8_MIN);
      }
    }
  }

  void sweep(const Forest::Tree& tree) {
    std::array<uint8_t, kBlock> leaves;
    simd::sweep(&forest_.splits[tree.first_split], tree.split_count, planes_.data(), leaves.data());
    if (tree.dimension) {
      const double* values = &forest_.leaf_values[tree.first_leaf];
      double* sums = &sums_[*tree.dimension * kBlock];
#pragma GCC unroll 8
      for (int64_t row = 0; row < kBlock; ++row) sums[row] += values[leaves[row]];
      return;
    }
    for (int64_t row = 0; row < kBlock; ++row) {
      add_leaf(forest_, tree, forest_.leaf_nodes[tree.first_leaf + leaves[row]], &sums_[row],
               kBlock);
    }
  }

  void walk_rows(const Forest::Tree& tree, int64_t rows) {
    for (int64_t start = 0; start < rows; start += kLanes) {
      Lanes at;
      at.fill(tree.root);
      walk<kBlock, 1>(forest_, &keys_[start], tree.depth, at);
      for (int i = 0; i < kLanes; ++i) add_leaf(forest_, tree, at[i], &sums_[start + i], kBlock);
    }
  }

  const Forest& forest_;
  std::vector<int64_t> keys_;
  std::vector<int8_t> planes_;
  std::vector<double> sums_;
};

}  // namespace

void Forest::score(const Matrix& features, const Matrix& scores) const {
  int64_t row = 0;
  if (features.rows() >= (scores.width() <= kMostPaddedScores ? kFewestSweptRows : kBlock)) {
    BlockScorer scorer(*this);
    for (; features.rows() - row >= kFewestSweptRows; row += kBlock) {
      scorer.score(features, row, std::min(kBlock, features.rows() - row), scores);
    }
  }
  std::vector<int64_t> keys(std::max<size_t>(probes.size(), 1));
  for (; row < features.rows(); ++row) score_row(*this, features[row], keys, scores[row]);
}

}  // namespace pippin::classic
