#include "ops/matmul.h"

#include "ops/rules.h"

namespace pippin::ops {
namespace {

Shape leading(const Shape& shape) { return Shape(std::span(shape.begin(), shape.end() - 2)); }

}  // namespace

std::string MatMul::attributes() const {
  return fmt::format("transpose_b {}, activation {} {} {}", transpose_b, activation.slope,
                     activation.min, activation.max);
}

std::vector<Type> MatMul::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 2, 4);
  expect_floats(inputs);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  require(a.rank() >= 2 && b.rank() >= 2 && a[a.rank() - 1] == b[b.rank() - (transpose_b ? 1 : 2)],
          "can't multiply the shapes {} and {}{}", a, b, transpose_b ? " transposed" : "");
  const int64_t columns = b[b.rank() - (transpose_b ? 2 : 1)];
  Shape shape = broadcast(leading(a), leading(b));
  shape.push_back(a[a.rank() - 2]);
  shape.push_back(columns);
  if (inputs.size() > 2) {
    require(inputs[2].shape == Shape{columns}, "expected {} biases, got the shape {}", columns,
            inputs[2].shape);
  }
  require(inputs.size() < 4 || inputs[3].shape == shape, "expected an addend of shape {}", shape);
  return {{inputs[0].dtype, shape}};
}

Box MatMul::region(int index, const Box& output, std::span<const Type> inputs) const {
  if (index == 3) return output;
  const Shape& shape = inputs[index].shape;
  const int last = output.rank() - 1;
  Box box = output;
  if (index == 0) box = box.with(last, 0, shape[shape.rank() - 1]);
  if (index == 1 && transpose_b) {
    box = box.with(last - 1, output.begin[last], output.end[last])
              .with(last, 0, shape[shape.rank() - 1]);
  } else if (index == 1) {
    box = box.with(last - 1, 0, shape[shape.rank() - 2]);
  }
  return broadcast_region(box, shape);
}

void MatMul::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& shape = outputs[0].shape();
  const int last = shape.rank() - 1;
  const int64_t depth = inputs[0].shape()[inputs[0].shape().rank() - 1];
  const Shape a_strides = broadcast_strides(inputs[0].shape(), shape.rank());
  Shape b_strides = broadcast_strides(inputs[1].shape(), shape.rank());
  b_strides[last - 1] = 0;
  const Shape rows = collapsed(shape, Axes().set(last));
  const int64_t columns = shape[last];
  std::vector<double> sums(columns);
  Shape index = Shape::filled(shape.rank(), 0);
  for (int64_t done = 0; done < outputs[0].size(); advance(index, rows)) {
    const float* a = inputs[0].floats().data() + offset_of(index, a_strides);
    const float* b = inputs[1].floats().data() + offset_of(index, b_strides);
    for (int64_t n = 0; n < columns; ++n) {
      double sum = inputs.size() > 2 ? inputs[2].get(n) : 0;
      for (int64_t k = 0; transpose_b && k < depth; ++k) sum += double{a[k]} * b[n * depth + k];
      sums[n] = sum;
    }
    for (int64_t k = 0; !transpose_b && k < depth; ++k) {
      for (int64_t n = 0; n < columns; ++n) sums[n] += double{a[k]} * b[k * columns + n];
    }
    for (const double sum : sums) {
      outputs[0].set(done, activation(inputs.size() > 3 ? sum + inputs[3].get(done) : sum));
      ++done;
    }
  }
}

}  // namespace pippin::ops
