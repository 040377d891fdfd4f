#include "ops/reshape.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Reshape::attributes() const { return shape.to_string(); }

std::vector<Type> Reshape::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  double elements = 1;
  for (const int64_t size : shape) elements *= static_cast<double>(size);
  require(elements == static_cast<double>(inputs[0].shape.elements()), "can't reshape {} to {}",
          inputs[0].shape, shape);
  return {{inputs[0].dtype, shape}};
}

Box Reshape::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  // An axis that keeps its size and its stride keeps its interval.
  const Shape& input = inputs[0].shape;
  const Shape from = dense_strides(input);
  const Shape to = dense_strides(shape);
  Box box = Box::whole(input);
  for (int i = 0; i < input.rank(); ++i) {
    for (int o = 0; o < shape.rank(); ++o) {
      if (input[i] == shape[o] && from[i] == to[o])
        box = box.with(i, output.begin[o], output.end[o]);
    }
  }
  return box;
}

void Reshape::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  copy_strided(inputs[0], 0, dense_strides(shape), outputs[0]);
}

}  // namespace pippin::ops
