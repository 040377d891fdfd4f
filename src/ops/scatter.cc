#include "ops/scatter.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Scatter::attributes() const { return fmt::format("mode {}", static_cast<int>(mode)); }

std::vector<Type> Scatter::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 3, 3);
  const Shape shape = indexed_shape(inputs[0], inputs[1]);
  require(inputs[2].shape == shape && is_integer(inputs[2].dtype) == is_integer(inputs[0].dtype),
          "expected {} updates of shape {}, got {} of shape {}", to_string(inputs[0].dtype), shape,
          to_string(inputs[2].dtype), inputs[2].shape);
  return {inputs[0]};
}

Box Scatter::region(int index, const Box& output, std::span<const Type> inputs) const {
  const Shape& shape = inputs[index].shape;
  return index == 0 ? output : broadcast_region(output.with(1, 0, shape[1]), shape);
}

void Scatter::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Tensor& out = outputs[0];
  const Tensor& updates = inputs[2];
  const Shape& x = out.shape();
  copy_strided(inputs[0], 0, dense_strides(x), out);
  const Shape strides = broadcast_strides(inputs[1].shape(), 3);
  Shape index{0, 0, 0};
  for (int64_t i = 0; i < updates.size(); ++i, advance(index, updates.shape())) {
    int64_t row = inputs[1].integers()[offset_of(index, strides)];
    if (row < 0) row += x[1];
    if (row < 0 || row >= x[1]) continue;
    const int64_t at = (index[0] * x[1] + row) * x[2] + index[2];
    if (out.holds_integers()) {
      out.integers()[at] =
          static_cast<int32_t>(combine<int64_t>(mode, out.integers()[at], updates.integers()[i]));
    } else {
      out.floats()[at] = combine(mode, out.floats()[at], updates.floats()[i]);
    }
  }
}

}  // namespace pippin::ops
