#include "ops/roll_up.h"

#include <utility>

#include "graph/evaluate.h"
#include "graph/extract.h"
#include "ops/concat.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/recurrent_steps.h"
#include "ops/reshape.h"
#include "ops/scatter.h"
#include "ops/slice.h"

namespace pippin::ops {
namespace {

using graph::Graph;
using graph::Node;

// So that an update's inputs and terms stay within what kernels take.
constexpr int kMaxGates = 4;
constexpr size_t kMaxCellNodes = 100;

// Thrown where the loop turns out to be of another kind.
struct Unlike {};

void expect(bool holds) {
  if (!holds) throw Unlike{};
}

const Node* producer_of(const Graph& graph, ValueId value) {
  const auto node = std::ranges::find(graph.nodes.rbegin(), graph.nodes.rend(), value,
                                      [](const Node& each) { return each.outputs.front(); });
  return node == graph.nodes.rend() ? nullptr : &*node;
}

bool keeps_elements(const Node& node) {
  const auto* cast = node.as<Pointwise>();
  return node.as<Reshape>() != nullptr ||
         (cast != nullptr && node.inputs.size() == 1 && cast->is_cast());
}

// What a value is a reshape or a cast of, as far as the turn made it.
ValueId origin_of(const ListTurn& turn, ValueId value) {
  for (const Node* node = nullptr; value > turn.list; value = node->inputs.front()) {
    node = producer_of(turn.graph, value);
    if (node == nullptr || !keeps_elements(*node)) break;
  }
  return value;
}

// Whether a value is known to hold only zeros after its first `skipped` elements.
bool ends_in_zeros(const Graph& graph, ValueId value, int64_t skipped, int depth = 0) {
  if (skipped >= graph.shape(value).elements()) return true;
  if (const std::optional<graph::Constant>& constant = graph.values[value].constant) {
    const Tensor known = constant->read();
    return !known.holds_integers() &&
           std::ranges::all_of(known.floats().subspan(skipped), [](float x) { return x == 0; });
  }
  const Node* node = producer_of(graph, value);
  if (node == nullptr || depth > 8) return false;
  const auto* concat = node->as<Concat>();
  if (concat == nullptr || concat->axis != 0) {
    return (keeps_elements(*node) || node->as<Slice>() != nullptr) &&
           ends_in_zeros(graph, node->inputs[0], keeps_elements(*node) ? skipped : 0, depth + 1);
  }
  return std::ranges::all_of(node->inputs, [&](ValueId part) {
    const int64_t rest = std::max<int64_t>(skipped - graph.shape(part).elements(), 0);
    return ends_in_zeros(graph, part, std::exchange(skipped, rest), depth + 1);
  });
}

// The rows that a turn reads and writes.
struct Accesses {
  const Node* write = nullptr;
  const Node* hidden = nullptr;
  const Node* input = nullptr;
};

Accesses accesses_of(const ListTurn& turn) {
  Accesses found{producer_of(turn.graph, origin_of(turn, turn.next_list))};
  expect(found.write != nullptr && found.write->as<Scatter>() != nullptr &&
         origin_of(turn, found.write->inputs[0]) == turn.list);
  for (const Node& node : turn.graph.nodes) {
    if (node.outputs.front() < turn.list || node.as<Gather>() == nullptr) continue;
    (origin_of(turn, node.inputs[0]) == turn.list ? found.hidden : found.input) = &node;
  }
  expect(found.hidden != nullptr && found.input != nullptr);
  for (const Node* node : {found.write, found.hidden, found.input}) {
    const Shape& whole = turn.graph.shape(origin_of(turn, node->inputs[0]));
    expect(whole.rank() == 3 && turn.graph.shape(node->inputs[1]).elements() == 1 &&
           turn.graph.shape(node->inputs[0]) == Shape{1, whole[0], whole[1] * whole[2]});
  }
  return found;
}

// Runs the arithmetic on the counter, to see that each turn takes its own rows.
int64_t count_turns(const ListTurn& turn, const Accesses& rows, int64_t most) {
  const std::array results{turn.condition, turn.next_counter, rows.write->inputs[1],
                           rows.hidden->inputs[1], rows.input->inputs[1]};
  expect(
      std::ranges::all_of(results, [&](ValueId x) { return turn.graph.shape(x).elements() == 1; }));
  const graph::Part part = graph::extract(turn.graph, results);
  expect(part.inputs == std::vector{turn.counter});
  const Tensor counter(turn.graph.type(turn.counter));
  for (int64_t i = 0;; ++i) {
    const auto row = static_cast<double>(i);
    counter.set(0, row);
    const std::vector<Tensor> found = graph::evaluate(part.graph, {&counter, 1});
    if (found[0].get(0) == 0) return i;
    expect(i < most && found[1].get(0) == row + 1 && found[2].get(0) == row + 1 &&
           found[3].get(0) == row && found[4].get(0) == row);
  }
}

// Copies what lies between the reads and the write into the cell of a recurrent layer.
class CellCopy {
 public:
  CellCopy(Builder& b, Recurrence layer, graph::Part part, ValueId input)
      : b_(b), layer_(std::move(layer)), steps_(b, layer_), graph_(std::move(part.graph)) {
    for (size_t i = 0; i < part.inputs.size(); ++i) {
      const ValueId value = graph_.inputs[i].value;
      values_[value] = part.inputs[i] == input ? kInputRow : steps_.state(Steps::kHidden);
    }
  }

  ValueId sequence() {
    expect(graph_.nodes.size() <= kMaxCellNodes);
    for (const Node& node : graph_.nodes) values_[node.outputs.front()] = copy(node);
    expect(!hidden_weights_.empty() && hidden_weights_.size() == input_weights_.size());
    steps_.begin_stage(Steps::kHidden, static_cast<int>(hidden_weights_.size()));
    steps_.update(Steps::kHidden, operand(graph_.outputs.front().value));
    layer_.input_weights = concat(b_, input_weights_, 0);
    layer_.hidden_weights = concat(b_, hidden_weights_, 0);
    layer_.bias = concat(b_, input_biases_, 0);
    return steps_.finish().sequence;
  }

 private:
  static constexpr ValueId kInputRow = -1;

  ValueId copy(const Node& node) {
    if (keeps_elements(node) && values_.contains(node.inputs.front()))
      return values_[node.inputs.front()];
    expect(graph_.shape(node.outputs.front()).elements() == b_.shape(layer_.hidden).elements());
    if (const auto* op = node.as<MatMul>()) return product(*op, node);
    expect(node.as<Pointwise>() != nullptr);
    std::vector<ValueId> inputs(node.inputs.size());
    std::ranges::transform(node.inputs, inputs.begin(), [&](ValueId x) { return operand(x); });
    return steps_.cell.add_node(node.op, inputs).front();
  }

  ValueId operand(ValueId value) {
    expect(is_float(graph_.type(value).dtype));
    if (const std::optional<graph::Constant>& constant = graph_.values[value].constant) {
      expect(constant->type().shape.elements() == 1);
      return steps_.cell.scalar(constant->read().get(0));
    }
    expect(values_.at(value) != kInputRow);
    return values_.at(value);
  }

  ValueId weights(ValueId value, const Shape& shape) {
    expect(graph_.values[value].constant && graph_.shape(value) == shape);
    return cast(b_, b_.constant(graph_.values[value].constant.value()), b_.type(layer_.x).dtype);
  }

  ValueId product(const MatMul& op, const Node& node) {
    expect(op.transpose_b && op.activation.is_identity() && node.inputs.size() <= 3 &&
           values_.contains(node.inputs[0]));
    const bool of_input = values_[node.inputs[0]] == kInputRow;
    expect(of_input || values_[node.inputs[0]] == steps_.state(Steps::kHidden));
    const int64_t units = b_.shape(layer_.hidden)[1];
    std::vector<ValueId>& gates = of_input ? input_weights_ : hidden_weights_;
    const auto gate = static_cast<int>(gates.size());
    expect(gate < kMaxGates);
    gates.push_back(weights(node.inputs[1], {units, of_input ? b_.shape(layer_.x)[2] : units}));
    const ValueId bias = node.inputs.size() == 3
                             ? weights(node.inputs[2], {units})
                             : filled(b_, {b_.type(layer_.x).dtype, {units}}, 0);
    if (!of_input)
      return add(steps_.cell, steps_.from_hidden(gate), steps_.state(steps_.add_state(bias)));
    input_biases_.push_back(bias);
    return steps_.from_input(gate);
  }

  Builder& b_;
  Recurrence layer_;
  Steps steps_;
  Graph graph_;
  std::map<ValueId, ValueId> values_;  // Those of the cell.
  std::vector<ValueId> input_weights_;
  std::vector<ValueId> input_biases_;
  std::vector<ValueId> hidden_weights_;
};

}  // namespace

std::optional<RolledUp> roll_up(Builder& b, const ListTurn& turn, ValueId first_list) {
  try {
    const Accesses rows = accesses_of(turn);
    const ValueId x = origin_of(turn, rows.input->inputs[0]);
    const Type list = b.type(first_list);
    expect(x < turn.counter && is_float(list.dtype) && is_float(b.type(x).dtype) &&
           b.shape(x)[1] == list.shape[1]);
    const Scatter::Mode mode = rows.write->as<Scatter>()->mode;
    expect(mode == Scatter::Mode::update ||
           (mode == Scatter::Mode::add &&
            ends_in_zeros(turn.graph, first_list, list.shape[1] * list.shape[2])));
    const int64_t turns = count_turns(turn, rows, std::min(list.shape[0] - 1, b.shape(x)[0]));
    const std::set reads{rows.input->outputs.front(), rows.hidden->outputs.front()};
    graph::Part cell = graph::extract(turn.graph, {&rows.write->inputs[2], 1}, reads);
    expect(turns > 0 && std::set(cell.inputs.begin(), cell.inputs.end()) == reads);

    const ValueId first = slice(b, first_list, 0, 0, 1);
    const Recurrence layer{.x = slice(b, x, 0, 0, turns), .hidden = squeeze(b, first, {0})};
    const ValueId made =
        CellCopy(b, layer, std::move(cell), rows.input->outputs.front()).sequence();
    const ValueId rest = slice(b, first_list, 0, turns + 1, list.shape[0]);
    return RolledUp{turns, concat(b, {first, cast(b, made, list.dtype), rest}, 0)};
  } catch (const Unlike&) {
    return std::nullopt;
  }
}

}  // namespace pippin::ops
