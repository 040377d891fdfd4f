#pragma once

#include "ops/build_recurrent.h"
#include "ops/recurrent.h"

namespace pippin::ops {

/// Makes a `Recurrent` node. Its arithmetic is written in a graph of its own, `cell`, whose inputs
/// stand for the sources of a step. The layer's weights and `bias` are read by `finish`.
class Steps {
 public:
  static constexpr int kHidden = 0;

  Steps(Builder& b, const Recurrence& layer);

  Builder cell;

  /// Takes the first value, which is broadcast to the batch, and gives the state's number.
  int add_state(ValueId first);
  /// One state for each H elements of a vector; gives the first.
  int add_states(ValueId vector);
  void begin_stage(int multiplied, int gates) { op_.stages.push_back({multiplied, gates}); }

  // Values of `cell`.
  ValueId state(int index) { return source(Kind::state, index); }
  ValueId from_input(int gate) { return source(Kind::sequence, gate); }
  ValueId from_hidden(int gate);
  ValueId sum(int gate) { return add(cell, from_hidden(gate), from_input(gate)); }

  void update(int index, ValueId value);
  /// The result's `cell` is the state that was added last.
  Recurred finish();

 private:
  using Kind = Recurrent::Source::Kind;

  ValueId source(Kind kind, int index);
  int add_terms(ValueId value, Recurrent::Update& update, std::map<ValueId, int>& known) const;

  Builder& b_;
  const Recurrence& layer_;
  Recurrent op_;
  std::vector<ValueId> states_;
  std::optional<int> hidden_bias_;
  std::map<std::pair<Kind, int>, ValueId> values_;
  std::map<ValueId, Recurrent::Source> sources_;
};

}  // namespace pippin::ops
