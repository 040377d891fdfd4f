#include "ops/slice.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Slice::attributes() const {
  return fmt::format("begin {}, step {}, shape {}", begin, step, shape);
}

std::vector<Type> Slice::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  for (const Shape* each : {&begin, &step, &shape}) expect_rank(inputs[0], each->rank());
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const auto first = static_cast<double>(begin[axis]);
    const double last =
        first + static_cast<double>(shape[axis] - 1) * static_cast<double>(step[axis]);
    require(
        shape[axis] == 0 || (std::min(first, last) >= 0 &&
                             std::max(first, last) < static_cast<double>(inputs[0].shape[axis])),
        "a slice of shape {} from {} leaves the shape {}", shape, begin, inputs[0].shape);
  }
  return {{inputs[0].dtype, shape}};
}

Box Slice::region(int /*index*/, const Box& output, std::span<const Type> /*inputs*/) const {
  Box box = output;
  for (int axis = 0; axis < box.rank(); ++axis) {
    const int64_t first = begin[axis] + output.begin[axis] * step[axis];
    const int64_t last = begin[axis] + (output.end[axis] - 1) * step[axis];
    box = box.with(axis, std::min(first, last), std::max(first, last) + 1);
  }
  return box;
}

void Slice::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  Shape strides = dense_strides(inputs[0].shape());
  const int64_t first = offset_of(begin, strides);
  for (int axis = 0; axis < strides.rank(); ++axis) strides[axis] *= step[axis];
  copy_strided(inputs[0], first, strides, outputs[0]);
}

}  // namespace pippin::ops
