#pragma once

#include "ops/build.h"

namespace pippin::ops {

/// Lowers one turn of a loop that is long or depends on data, which a prediction then repeats.
/// Turns share their plans while the variables keep their shapes.
class Loop {
 public:
  /// All that a turn changes. One that has no value yet is absent.
  using Variables = std::vector<std::optional<ValueId>>;

  /// Make it before lowering any part of the loop.
  explicit Loop(Builder& b);

  /// Whether the loop should no longer be unrolled: its next condition, a boolean (1), is no
  /// constant, or it goes on after a turn that took a decision or after too many turns.
  bool should_repeat(ValueId condition) const;

  /// Replaces `variables` by those at the start of the current turn, and tells if that turn is
  /// taken. If so, lower it and call `repeat`, unless it leaves the loop.
  bool enter(ValueId condition, Variables& variables);
  /// Goes back to `enter`. What is lowered after this is a guess.
  void repeat(ValueId condition, const Variables& variables);

 private:
  graph::Tensor decide(ValueId condition, const Variables& variables);

  Builder& b_;
  size_t earlier_decisions_;
  int64_t earlier_bytes_;
  size_t head_ = 0;
};

}  // namespace pippin::ops
