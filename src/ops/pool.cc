#include "ops/pool.h"

#include <cmath>
#include "ops/rules.h"

namespace pippin::ops {
namespace {

double pooled(const Pool& op, const Tensor& x, const Shape& output) {
  const auto& [rows, columns] = op.window;
  const Shape& shape = x.shape();
  double result = 0;
  double count = 0;
  for (int64_t ky = 0; ky < rows.size; ++ky) {
    const int64_t y = output[2] * rows.stride + ky * rows.dilation - rows.pad_begin;
    for (int64_t kx = 0; y >= 0 && y < shape[2] && kx < columns.size; ++kx) {
      const int64_t i = output[3] * columns.stride + kx * columns.dilation - columns.pad_begin;
      if (i < 0 || i >= shape[3]) continue;
      const double value =
          x.get(((output[0] * shape[1] + output[1]) * shape[2] + y) * shape[3] + i);
      if (op.kind != Pool::Kind::max) {
        result += op.kind == Pool::Kind::l2 ? value * value : value;
      } else if (count == 0 || value > result || std::isnan(value)) {
        result = value;
      }
      ++count;
    }
  }
  if (op.kind == Pool::Kind::l2) return std::sqrt(result);
  if (op.kind == Pool::Kind::max || count == 0) return result;
  return result / (op.count_padding ? static_cast<double>(rows.size * columns.size) : count);
}

}  // namespace

std::string Pool::attributes() const {
  return fmt::format("kind {}, rows {}, columns {}, count_padding {}", static_cast<int>(kind),
                     describe(window[0]), describe(window[1]), count_padding);
}

std::vector<Type> Pool::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4);
  const Shape& x = inputs[0].shape;
  return {
      {inputs[0].dtype, {x[0], x[1], output_size(window[0], x[2]), output_size(window[1], x[3])}}};
}

Box Pool::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  const Shape& x = inputs[0].shape;
  return window_region(window_region(output, 2, window[0], x[2]), 3, window[1], x[3]);
}

void Pool::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  Shape index{0, 0, 0, 0};
  for (int64_t i = 0; i < outputs[0].size(); ++i, advance(index, outputs[0].shape())) {
    outputs[0].set(i, pooled(*this, inputs[0], index));
  }
}

}  // namespace pippin::ops
