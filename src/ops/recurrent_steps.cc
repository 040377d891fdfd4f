#include "ops/recurrent_steps.h"

#include "ops/rules.h"

namespace pippin::ops {

Steps::Steps(Builder& b, const Recurrence& layer) : b_(b), layer_(layer), states_{layer.hidden} {
  expect_rank(b.type(layer.x), 3);
  expect_rank(b.type(layer.hidden), 2);
  op_.backward = layer.backward;
  if (layer.hidden_bias) hidden_bias_ = add_states(*layer.hidden_bias);
}

int Steps::add_state(ValueId first) {
  states_.push_back(broadcast_to(b_, first, b_.shape(layer_.hidden)));
  return static_cast<int>(states_.size()) - 1;
}

int Steps::add_states(ValueId vector) {
  const auto first = static_cast<int>(states_.size());
  const ValueId rows = reshape(b_, vector, {-1, b_.shape(layer_.hidden)[1]});
  require(b_.shape(rows)[0] <= 4, "a vector of shape {} is too long", b_.shape(vector));
  for (const ValueId row : split(b_, rows, 0, Ints(b_.shape(rows)[0], 1))) add_state(row);
  return first;
}

ValueId Steps::from_hidden(int gate) {
  const ValueId product = source(Kind::product, gate);
  return hidden_bias_ ? add(cell, product, state(*hidden_bias_ + gate)) : product;
}

void Steps::update(int index, ValueId value) {
  Recurrent::Update update{.state = index};
  std::map<ValueId, int> terms;
  add_terms(value, update, terms);
  op_.stages.back().updates.push_back(std::move(update));
}

Recurred Steps::finish() {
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

ValueId Steps::source(Kind kind, int index) {
  const auto [place, is_new] = values_.try_emplace({kind, index});
  if (is_new) {
    place->second = cell.input("", {DType::float32, {1}});
    sources_[place->second] = {kind, index};
  }
  return place->second;
}

// Gives the term for a value of `cell`.
int Steps::add_terms(ValueId value, Recurrent::Update& update,
                     std::map<ValueId, int>& known) const {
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
  if (const std::optional<graph::Constant>& number = cell.graph().values[value].constant)
    return known[value] = append({.kind = Term::Kind::literal, .value = number->read().get(0)});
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

}  // namespace pippin::ops
