#include "ops/scan.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Scan::attributes() const { return {}; }

std::vector<Type> Scan::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], 3);
  return {inputs[0]};
}

Box Scan::region(int /*index*/, const Box& output, std::span<const Type> /*inputs*/) const {
  return output.with(1, 0, output.end[1]);
}

void Scan::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  for_each_group(inputs[0].shape(), Axes().set(1), [&](int64_t, std::span<const int64_t> members) {
    double sum = 0;
    for (const int64_t i : members) outputs[0].set(i, sum += inputs[0].get(i));
  });
}

}  // namespace pippin::ops
