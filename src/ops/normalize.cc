#include "ops/normalize.h"

#include <cmath>
#include "ops/rules.h"

namespace pippin::ops {

std::string Normalize::attributes() const {
  return fmt::format("axes {}, epsilon {}", axes.to_string(), epsilon);
}

std::vector<Type> Normalize::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  expect_axes(axes, inputs[0]);
  return {inputs[0]};
}

Box Normalize::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  return whole_on(output, axes, inputs[0].shape);
}

void Normalize::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  for_each_group(inputs[0].shape(), axes, [&](int64_t, std::span<const int64_t> members) {
    const auto [mean, variance] = moments_of(inputs[0], members);
    const double deviation = std::sqrt(variance + epsilon);
    for (const int64_t i : members) outputs[0].set(i, (inputs[0].get(i) - mean) / deviation);
  });
}

}  // namespace pippin::ops
