#include "ops/transpose.h"

#include "ops/rules.h"

namespace pippin::ops {
namespace {

Shape reordered(const Shape& values, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(values[static_cast<int>(axis)]);
  return result;
}

}  // namespace

std::string Transpose::attributes() const { return order.to_string(); }

std::vector<Type> Transpose::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], order.rank());
  for (int axis = 0; axis < order.rank(); ++axis) {
    require(std::ranges::count(order, axis) == 1, "{} is no order of axes", order);
  }
  return {{inputs[0].dtype, reordered(inputs[0].shape, order)}};
}

Box Transpose::region(int /*index*/, const Box& output, std::span<const Type> /*inputs*/) const {
  Box box = output;
  for (int axis = 0; axis < box.rank(); ++axis) {
    box = box.with(static_cast<int>(order[axis]), output.begin[axis], output.end[axis]);
  }
  return box;
}

void Transpose::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  copy_strided(inputs[0], 0, reordered(dense_strides(inputs[0].shape()), order), outputs[0]);
}

}  // namespace pippin::ops
