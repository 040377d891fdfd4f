#include "ops/softmax.h"

#include <cmath>
#include "ops/rules.h"

namespace pippin::ops {

std::string Softmax::attributes() const { return fmt::format("axis {}", axis); }

std::vector<Type> Softmax::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  expect_axis(axis, inputs[0]);
  return {inputs[0]};
}

Box Softmax::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  return output.with(axis, 0, inputs[0].shape[axis]);
}

void Softmax::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Tensor& x = inputs[0];
  for_each_group(x.shape(), Axes().set(axis), [&](int64_t, std::span<const int64_t> members) {
    double largest = -HUGE_VAL;
    for (const int64_t i : members) largest = std::max(largest, x.get(i));
    double sum = 0;
    for (const int64_t i : members) sum += std::exp(x.get(i) - largest);
    for (const int64_t i : members) outputs[0].set(i, std::exp(x.get(i) - largest) / sum);
  });
}

}  // namespace pippin::ops
