#include "ops/moments.h"

#include "ops/rules.h"

namespace pippin::ops {
namespace {

constexpr Axes kPicture{0b1100};

}  // namespace

std::string Moments::attributes() const { return {}; }

std::vector<Type> Moments::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4);
  return {{DType::float32, {inputs[0].shape[0], inputs[0].shape[1], 2, 1}}};
}

Box Moments::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  return whole_on(output, kPicture, inputs[0].shape);
}

void Moments::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  for_each_group(inputs[0].shape(), kPicture, [&](int64_t group, std::span<const int64_t> members) {
    const auto [mean, variance] = moments_of(inputs[0], members);
    outputs[0].set(2 * group, mean);
    outputs[0].set(2 * group + 1, variance);
  });
}

}  // namespace pippin::ops
