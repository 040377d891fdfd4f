#include "ops/gather.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Gather::attributes() const { return {}; }

std::vector<Type> Gather::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 2, 2);
  const Shape shape = indexed_shape(inputs[0], inputs[1]);
  require(inputs[0].shape[1] > 0 || shape.elements() == 0, "can't pick from an empty axis");
  return {{inputs[0].dtype, shape}};
}

Box Gather::region(int index, const Box& output, std::span<const Type> inputs) const {
  return index == 0 ? output.with(1, 0, inputs[0].shape[1])
                    : broadcast_region(output, inputs[1].shape);
}

void Gather::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& x = inputs[0].shape();
  const Shape strides = broadcast_strides(inputs[1].shape(), 3);
  Shape index{0, 0, 0};
  for (int64_t i = 0, size = outputs[0].size(); i < size; ++i, advance(index, outputs[0].shape())) {
    const int64_t row = position(inputs[1].integers()[offset_of(index, strides)], x[1]);
    outputs[0].set(i, inputs[0].get((index[0] * x[1] + row) * x[2] + index[2]));
  }
}

}  // namespace pippin::ops
