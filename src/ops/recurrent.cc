#include "ops/recurrent.h"

#include "ops/matmul.h"
#include "ops/rules.h"

namespace pippin::ops {
namespace {

using Kind = Recurrent::Source::Kind;

// Block `index` of a matrix that is cut into blocks of this shape, `across` in each row of blocks.
Tensor block_of(const Tensor& x, const Shape& shape, int64_t across, int64_t index) {
  Tensor block({DType::float32, shape});
  const int64_t first = (index / across * shape[0] * across + index % across) * shape[1];
  copy_strided(x, first, {across * shape[1], 1}, block);
  return block;
}

Tensor result_of(const graph::Op& op, const std::vector<Tensor>& inputs, const Shape& shape) {
  const Tensor result({DType::float32, shape});
  op.reference(inputs, {&result, 1});
  return result;
}

}  // namespace

std::string Recurrent::attributes() const {
  std::string text = backward ? "backward" : "forward";
  for (const Stage& stage : stages) {
    text += fmt::format("; {} gates from state {}", stage.gates, stage.state);
    for (const Update& update : stage.updates) {
      text += fmt::format(", state {} = ({}) of", update.state, update.expression.attributes());
      for (const Source& source : update.inputs)
        text += fmt::format(" {}:{}", static_cast<int>(source.kind), source.index);
    }
  }
  return text;
}

std::vector<Type> Recurrent::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 3, 3);
  expect_floats(inputs);
  expect_rank(inputs[kSequence], 3);
  expect_rank(inputs[kStates], 3);
  const Shape& states = inputs[kStates].shape;
  const auto is_state = [&](int index) { return index >= 0 && index < states[0]; };
  require(states[0] <= kMaxStates, "{} states are more than {}", states[0], kMaxStates);
  int64_t gates = 0;
  for (const Stage& stage : stages) {
    require(is_state(stage.state) && stage.gates > 0, "a stage has no state or no gates");
    for (const Update& update : stage.updates) {
      const auto is_there = [&](const Source& source) {
        return source.kind == Kind::state
                   ? is_state(source.index)
                   : source.index >= gates && source.index < gates + stage.gates;
      };
      const std::vector<Type> types(update.inputs.size(), {DType::float32, {1}});
      require(is_state(update.state) &&
                  std::ranges::count(stage.updates, update.state, &Update::state) == 1 &&
                  std::ranges::all_of(update.inputs, is_there) &&
                  update.expression.infer(types).front() == Type{DType::float32, {1}},
              "an update reads or writes what its stage doesn't have");
    }
    gates += stage.gates;
  }
  const Shape weights{gates * states[2], states[2]};
  require(gates > 0 && inputs[kWeights].shape == weights,
          "expected hidden weights of shape {}, got {}", weights, inputs[kWeights].shape);
  const int64_t steps = inputs[kSequence].shape[0];
  require(steps > 0 && inputs[kSequence].shape == Shape{steps, states[1], weights[0]},
          "expected at least one step of shape {}, got {}", Shape{states[1], weights[0]},
          inputs[kSequence].shape);
  return {{inputs[kSequence].dtype, {steps + states[0], states[1], states[2]}}};
}

Box Recurrent::region(int index, const Box& /*output*/, std::span<const Type> inputs) const {
  return Box::whole(inputs[index].shape);
}

void Recurrent::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int64_t steps = inputs[kSequence].shape()[0];
  const int64_t units = inputs[kStates].shape()[2];
  const int64_t gates = inputs[kWeights].shape()[0] / units;
  const Shape shape{inputs[kStates].shape()[1], units};
  const auto write = [&](const Tensor& state, int64_t row) {
    std::ranges::copy(state.floats(), outputs[0].floats().subspan(row * state.size()).begin());
  };
  MatMul product;
  product.transpose_b = true;
  std::vector<Tensor> states(inputs[kStates].shape()[0]);
  for (int64_t i = 0; i < std::ssize(states); ++i)
    states[i] = block_of(inputs[kStates], shape, 1, i);

  for (int64_t taken = 0; taken < steps; ++taken) {
    const int64_t step = backward ? steps - 1 - taken : taken;
    for (const Stage& stage : stages) {
      const Tensor multiplied = states[stage.state];
      const auto read = [&](const Source& source) {
        if (source.kind == Kind::state) return states[source.index];
        if (source.kind == Kind::sequence)
          return block_of(inputs[kSequence], shape, gates, step * gates + source.index);
        const Tensor weights = block_of(inputs[kWeights], {units, units}, 1, source.index);
        return result_of(product, {multiplied, weights}, shape);
      };
      for (const Update& update : stage.updates) {
        std::vector<Tensor> operands(update.inputs.size());
        std::ranges::transform(update.inputs, operands.begin(), read);
        states[update.state] = result_of(update.expression, operands, shape);
      }
    }
    write(states.front(), step);
  }
  for (int64_t i = 0; i < std::ssize(states); ++i) write(states[i], steps + i);
}

}  // namespace pippin::ops
