#pragma once

#include <bit>
#include <cmath>

#include "classic/columns.h"
#include "classic/simd/kernels.h"

namespace pippin::classic {

/// A tree ensemble in the form that runs. Every test is "a key is above a threshold", on integers.
struct Forest {
  /// An integer that sorts as the number does.
  static int64_t key_of(double value) {
    const auto bits = std::bit_cast<int64_t>(value + 0.0);  // The sum turns -0 into 0.
    return bits < 0 ? bits ^ INT64_MAX : bits;
  }

  /// How a key is made from a row.
  struct Probe {
    int64_t feature = 0;
    bool missing_is_high = false;
    std::optional<double> equals;  ///< If set, the key is 1 for this value and 0 for others.

    int64_t key(double value) const {
      if (std::isnan(value)) return missing_is_high ? INT64_MAX : INT64_MIN;
      return equals ? static_cast<int64_t>(value == *equals) : key_of(value);
    }
  };

  /// A leaf leads to itself.
  struct Node {
    int64_t threshold = INT64_MAX;
    uint32_t probe = 0;
    uint32_t left = 0;  ///< The right child comes next.
  };

  struct Value {
    int64_t dimension = 0;
    double value = 0;
  };

  struct Tree {
    uint32_t root = 0;
    int depth = 0;
    /// If every leaf adds to just this score, `node_values` has what it adds.
    std::optional<int64_t> dimension;
    // A tree of few leaves is swept: its splits, and its leaves from left to right.
    uint32_t first_split = 0;
    uint32_t split_count = 0;
    uint32_t first_leaf = 0;
  };

  /// A probe's keys are ranked among its thresholds, and each run of 255 ranks is a plane of bytes.
  struct Ranking {
    uint32_t probe = 0;
    uint32_t first_plane = 0;
    std::vector<int64_t> thresholds;
  };
  static constexpr int64_t kPlaneRanks = 255;

  /// Fills `scores`.
  void score(const Matrix& features, const Matrix& scores) const;

  std::vector<double> base;
  std::vector<Probe> probes;
  std::vector<Tree> trees;
  std::vector<Node> nodes;
  std::vector<double> node_values;
  std::vector<uint32_t> value_starts;  ///< Node i adds [starts[i], starts[i + 1]) of `values`.
  std::vector<Value> values;

  std::vector<Ranking> rankings;
  int64_t plane_count = 0;
  std::vector<simd::Split> splits;
  std::vector<uint32_t> leaf_nodes;
  std::vector<double> leaf_values;
};

}  // namespace pippin::classic
