#include "ops/resize.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Resize::attributes() const {
  std::string text = linear ? "linear" : "nearest";
  for (const Sampling& axis : sampling) {
    text += fmt::format(", size {} scale {} offset {}", axis.size, axis.scale, axis.offset);
  }
  return text;
}

std::vector<Type> Resize::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_floats(inputs);
  expect_rank(inputs[0], 4);
  const Shape& x = inputs[0].shape;
  require(x[2] > 0 && x[3] > 0, "can't resize the empty picture {}", x);
  for (const Sampling& axis : sampling) {
    require(axis.size > 0 && axis.scale >= 0 && std::isfinite(axis.scale + axis.offset),
            "can't resize to {} elements that are {} apart", axis.size, axis.scale);
  }
  return {{inputs[0].dtype, {x[0], x[1], sampling[0].size, sampling[1].size}}};
}

Box Resize::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  Box box = output;
  for (const int axis : {2, 3}) {
    const int64_t size = inputs[0].shape[axis];
    const Sampling::Taps last = sampling[axis - 2].taps(output.end[axis] - 1, size);
    box = box.with(axis, sampling[axis - 2].taps(output.begin[axis], size).first,
                   (linear ? last.second : last.first) + 1);
  }
  return box;
}

void Resize::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& x = inputs[0].shape();
  Shape index{0, 0, 0, 0};
  for (int64_t i = 0; i < outputs[0].size(); ++i, advance(index, outputs[0].shape())) {
    const auto blend = [&](int axis, const auto& at) {
      const Sampling::Taps taps = sampling[axis - 2].taps(index[axis], x[axis]);
      const double first = at(taps.first);
      return linear && taps.weight > 0 ? first + (at(taps.second) - first) * taps.weight : first;
    };
    outputs[0].set(
        i, blend(2, [&](int64_t row) {
          return blend(3, [&](int64_t column) {
            return inputs[0].get(((index[0] * x[1] + index[1]) * x[2] + row) * x[3] + column);
          });
        }));
  }
}

}  // namespace pippin::ops
