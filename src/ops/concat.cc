#include "ops/concat.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Concat::attributes() const { return fmt::format("axis {}", axis); }

std::vector<Type> Concat::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, SIZE_MAX);
  expect_axis(axis, inputs[0]);
  Type result = inputs[0];
  for (const Type& part : inputs.subspan(1)) {
    require(graph::held_as(part.dtype) == graph::held_as(result.dtype), "can't join {} and {}",
            to_string(result.dtype), to_string(part.dtype));
    require(collapsed(part.shape, Axes().set(axis)) == collapsed(result.shape, Axes().set(axis)),
            "can't join the shapes {} and {} along axis {}", inputs[0].shape, part.shape, axis);
    result.shape[axis] += part.shape[axis];
  }
  return {result};
}

Box Concat::region(int index, const Box& output, std::span<const Type> inputs) const {
  int64_t first = 0;
  for (const Type& part : inputs.first(index)) first += part.shape[axis];
  const int64_t size = inputs[index].shape[axis];
  return output.with(axis, std::clamp<int64_t>(output.begin[axis] - first, 0, size),
                     std::clamp<int64_t>(output.end[axis] - first, 0, size));
}

void Concat::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int64_t inner = dense_strides(outputs[0].shape())[axis];
  for (int64_t row = 0, done = 0; done < outputs[0].size(); ++row) {
    for (const Tensor& part : inputs) {
      const int64_t length = part.shape()[axis] * inner;
      for (int64_t i = 0; i < length; ++i) outputs[0].set(done++, part.get(row * length + i));
    }
  }
}

}  // namespace pippin::ops
