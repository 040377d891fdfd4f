#pragma once

#include <unordered_map>

#include "coreml/network/block.h"
#include "coreml/problems.h"
#include "ops/build_loop.h"

namespace pippin::coreml::network {

/// Walks a network's layers, adding them to a graph. Branches are chosen and loops unrolled here;
/// where they depend on the data or are long, the builder decides and `ops::Loop` repeats.
class Lowering {
 public:
  Lowering(graph::Builder& builder, const Bytes& file, const Options& options)
      : b_(builder), file_(file), options_(options) {}

  /// With `folded`, the tensor has a leading axis of size 1 that `value` lacks.
  void define(std::string_view name, ValueId value, bool folded);

  /// Throws `ModelError` naming every layer that can't run.
  void run(const Block& network);

  /// Absent if no layer made it.
  std::optional<Shape> shape_of(std::string_view name) const;
  /// The elements of a tensor that exists.
  ValueId value_as(std::string_view name, const Shape& shape);

 private:
  struct Blob {
    ValueId value = 0;
    bool folded = false;
    bool failed = false;  ///< Its layer has been reported, so its readers need not be.
  };
  enum class Flow : uint8_t { next, leave_loop, repeat_loop };

  void check_kinds(const Block& block, bool in_loop);
  bool can_run(const Statement& layer) const;
  Flow run_block(const Block& block);
  void run_layer(const Statement& layer);
  Flow run_branch(const Statement& layer);
  void run_loop(const Statement& layer);
  ValueId most_turns(const Statement& loop);
  ValueId goes_on(const Statement& loop, ValueId turns_left);
  void repeat_turn(const Statement& layer, ops::Loop& loop, ValueId condition, ValueId turns_left);
  void mark_failed(const Statement& layer);
  const Blob& blob(std::string_view name) const;
  Shape shape_of(const Blob& blob) const;
  ValueId number(std::string_view name);
  ValueId truth_of(std::string_view name);

  graph::Builder& b_;
  const Bytes& file_;
  const Options& options_;
  std::unordered_map<std::string_view, Blob> blobs_;
  Problems problems_;
  bool failed_ = false;
};

}  // namespace pippin::coreml::network
