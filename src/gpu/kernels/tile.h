#pragma once

#include "gpu/kernels/product.h"

namespace pippin::gpu {

/// Writes the pieces of code with which a group of threads makes one tile of a product.
class Tile {
 public:
  /// `name` is that of its sums, and its slots begin at the granule `start` of shared memory.
  Tile(Access& access, const Node& node, const Product& product, const Tiling& tiling,
       std::string name, int64_t start = 0);

  // Which tile it is.
  Index batch, down, across, along;

  Index start_of(const Index& slot) const { return slot * tiling_.slot_size + start_; }
  void load_left(const Index& stage, const Index& slot);
  /// For a right operand that is not constant.
  void load_right(const Index& stage, const Index& slot);

  /// Declares the sums, which start from the biases if `biased`, else from zero.
  void start_sums(const Condition& biased = true);
  std::string sum(int64_t block, int64_t index) const {
    return fmt::format("{}[{}]", sums_of(block), index);
  }
  /// Against an operand that lies across, tensor cores give a thread its columns in pairs. This
  /// trades sums among threads so that each has whole runs, or back again.
  void swap_runs();
  Multiplication multiplication(const Index& slot) const;

  struct Results {
    Points points;
    Lanes values;
    std::vector<Condition> conditions;
  };
  /// What some of this thread's sums are in the node's output.
  Results results(int64_t block, int64_t first, int64_t count);

  /// Shares `count` items out among the threads. The last turn may have items that don't exist.
  void for_each_item(int64_t count, FunctionRef<void(const Index&, const Condition&)> body);

 private:
  std::string sums_of(int64_t block) const { return fmt::format("{}{}", name_, block); }
  std::pair<Index, Index> corner_of(int64_t block) const;
  Located result_of(int64_t block, int64_t sum);
  std::pair<Index, Index> split_item(const Index& item, int64_t rows, bool along_depth) const;
  std::vector<Located> granule_at(const Index& stage, const Index& granule,
                                  FunctionRef<Located(const Index&)> at) const;
  void load_across(const Index& stage, const Index& slot);
  void bring(ValueId value, const std::vector<Located>& elements,
             const std::vector<std::string>& targets, const Condition& wanted);

  Access& access_;
  Code& code_;
  const Node& node_;
  const Product& product_;
  const Tiling& tiling_;
  const Tiling::Choice& choice_;
  std::string name_;
  int64_t start_;
  Index warpgroup_;
};

}  // namespace pippin::gpu
