#include "ops/build_recurrent.h"

#include "ops/recurrent.h"
#include "ops/rules.h"

namespace pippin::ops {
namespace {

using Kind = Recurrent::Source::Kind;

constexpr int kHidden = 0;

// Makes a `Recurrent` node. Its arithmetic is written in a graph of its own, `cell`, whose inputs
// stand for the sources of a step.
class Steps {
 public:
  Steps(Builder& b, const Recurrence& layer) : b_(b), layer_(layer), states_{layer.hidden} {
    expect_rank(b.type(layer.x), 3);
    expect_rank(b.type(layer.hidden), 2);
    op_.backward = layer.backward;
    if (layer.hidden_bias) hidden_bias_ = add_states(*layer.hidden_bias);
  }

  Builder cell;

  int add_state(ValueId first) {
    states_.push_back(broadcast_to(b_, first, b_.shape(layer_.hidden)));
    return static_cast<int>(states_.size()) - 1;
  }

  // One state for each H elements of a vector; gives the first.
  int add_states(ValueId vector) {
    const auto first = static_cast<int>(states_.size());
    const ValueId rows = reshape(b_, vector, {-1, b_.shape(layer_.hidden)[1]});
    require(b_.shape(rows)[0] <= 4, "a vector of shape {} is too long", b_.shape(vector));
    for (const ValueId row : split(b_, rows, 0, Ints(b_.shape(rows)[0], 1))) add_state(row);
    return first;
  }

  void begin_stage(int multiplied, int gates) { op_.stages.push_back({multiplied, gates}); }

  ValueId state(int index) { return source(Kind::state, index); }
  ValueId from_input(int gate) { return source(Kind::sequence, gate); }
  ValueId from_hidden(int gate) {
    const ValueId product = source(Kind::product, gate);
    return hidden_bias_ ? add(cell, product, state(*hidden_bias_ + gate)) : product;
  }
  ValueId sum(int gate) { return add(cell, from_hidden(gate), from_input(gate)); }

  void update(int index, ValueId value) {
    Recurrent::Update update{.state = index};
    std::map<ValueId, int> terms;
    add_terms(value, update, terms);
    op_.stages.back().updates.push_back(std::move(update));
  }

  Recurred finish() {
    const Shape x = b_.shape(layer_.x);
    const ValueId products =
        linear(b_, reshape(b_, layer_.x, {x[0] * x[1], x[2]}), layer_.input_weights, layer_.bias);
    for (ValueId& first : states_) first = cast(b_, first, b_.type(products).dtype);
    const ValueId all = b_.add(op_, {reshape(b_, products, {x[0], x[1], b_.shape(products)[1]}),
                                     stack(b_, states_, 0), layer_.hidden_weights});
    const auto last = [&](int64_t index) {
      return squeeze(b_, slice(b_, all, 0, x[0] + index, x[0] + index + 1), {0});
    };
    return {slice(b_, all, 0, 0, x[0]), last(kHidden), last(std::ssize(states_) - 1)};
  }

 private:
  ValueId source(Kind kind, int index) {
    const auto [place, is_new] = values_.try_emplace({kind, index});
    if (is_new) {
      place->second = cell.input("", {DType::float32, {1}});
      sources_[place->second] = {kind, index};
    }
    return place->second;
  }

  // Gives the term for a value of `cell`.
  int add_terms(ValueId value, Recurrent::Update& update, std::map<ValueId, int>& known) const {
    if (known.contains(value)) return known[value];
    std::vector<Term>& terms = update.expression.terms;
    const auto append = [&](const Term& term) {
      terms.push_back(term);
      return static_cast<int>(terms.size()) - 1;
    };
    if (sources_.contains(value)) {
      update.inputs.push_back(sources_.at(value));
      return known[value] = append({.arguments = {static_cast<int>(update.inputs.size()) - 1}});
    }
    const std::vector<graph::Node>& nodes = cell.graph().nodes;
    const auto node = std::ranges::find(nodes, std::vector{value}, &graph::Node::outputs);
    require(node != nodes.end() && node->as<Pointwise>() != nullptr,
            "an activation is not a function of each element alone");
    std::vector<int> added;
    for (Term term : node->as<Pointwise>()->terms) {
      for (int i = 0; i < term.arity(); ++i) term.arguments[i] = added[term.arguments[i]];
      added.push_back(term.kind == Term::Kind::input
                          ? add_terms(node->inputs[term.arguments[0]], update, known)
                          : append(term));
    }
    return known[value] = added.back();
  }

  Builder& b_;
  const Recurrence& layer_;
  Recurrent op_;
  std::vector<ValueId> states_;
  std::optional<int> hidden_bias_;
  std::map<std::pair<Kind, int>, ValueId> values_;
  std::map<ValueId, Recurrent::Source> sources_;
};

}  // namespace

Recurred rnn(Builder& b, const Recurrence& layer) {
  Steps steps(b, layer);
  steps.begin_stage(kHidden, 1);
  steps.update(kHidden, layer.activation(steps.cell, steps.sum(0)));
  return steps.finish();
}

Recurred gru(Builder& b, const Recurrence& layer, bool reset_first) {
  enum Gate : uint8_t { kReset, kCandidate, kUpdate };
  Steps steps(b, layer);
  Builder& cell = steps.cell;
  const ValueId hidden = steps.state(kHidden);
  const ValueId reset = layer.gate_activation(cell, steps.sum(kReset));
  ValueId candidate = 0;
  if (reset_first) {
    const int between = steps.add_state(layer.hidden);
    steps.begin_stage(kHidden, 1);
    steps.update(between, mul(cell, reset, hidden));
    steps.begin_stage(between, 1);
    steps.update(between, layer.activation(cell, steps.sum(kCandidate)));
    candidate = steps.state(between);
  } else {
    const ValueId recalled = steps.from_hidden(kCandidate);
    candidate = layer.activation(
        cell, call(cell, Function::mul_add, {reset, recalled, steps.from_input(kCandidate)}));
  }
  steps.begin_stage(kHidden, reset_first ? 1 : 3);
  const ValueId update = layer.gate_activation(cell, steps.sum(kUpdate));
  steps.update(kHidden,
               call(cell, Function::mul_add, {update, sub(cell, hidden, candidate), candidate}));
  return steps.finish();
}

Recurred lstm(Builder& b, const Recurrence& layer, const LstmCell& lstm_cell) {
  enum Gate : uint8_t { kInput, kForget, kOutput, kCellInput };
  Steps steps(b, layer);
  Builder& cell = steps.cell;
  const int peepholes = lstm_cell.peephole ? steps.add_states(*lstm_cell.peephole) : 0;
  const int memory_state = steps.add_state(lstm_cell.cell);
  require(!lstm_cell.peephole || memory_state == peepholes + 3, "it needs three peepholes");
  const ValueId memory = steps.state(memory_state);
  const auto gate = [&](Gate which) {
    ValueId sum = steps.sum(which);
    if (lstm_cell.peephole)
      sum = call(cell, Function::mul_add, {memory, steps.state(peepholes + which), sum});
    return layer.gate_activation(cell, sum);
  };

  steps.begin_stage(kHidden, 4);
  const ValueId input = gate(kInput);
  const ValueId forget = lstm_cell.coupled ? sub(cell, 1.0, input) : gate(kForget);
  const ValueId added = mul(cell, input, layer.activation(cell, steps.sum(kCellInput)));
  ValueId next = call(cell, Function::mul_add, {forget, memory, added});
  if (lstm_cell.clip) next = call(cell, Function::clip, {next, -*lstm_cell.clip, *lstm_cell.clip});
  steps.update(memory_state, next);
  const ValueId output = gate(kOutput);
  steps.update(kHidden, mul(cell, output, lstm_cell.output_activation(cell, memory)));
  return steps.finish();
}

}  // namespace pippin::ops
