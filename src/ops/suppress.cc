#include "ops/suppress.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Suppress::attributes() const { return fmt::format("count {}", count); }

std::vector<Type> Suppress::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 3, 3);
  expect_floats(std::array{inputs[0], inputs[2]});
  expect_rank(inputs[0], 3);
  const Shape& boxes = inputs[0].shape;
  require(boxes[1] == 4 && inputs[1] == Type{DType::int32, {boxes[0], boxes[2]}} &&
              inputs[2].shape == Shape{1},
          "the boxes {}, classes {} and threshold {} don't suit each other", boxes, inputs[1].shape,
          inputs[2].shape);
  return {{DType::int32, {boxes[0], count}}};
}

Box Suppress::region(int index, const Box& output, std::span<const Type> inputs) const {
  const Box whole = Box::whole(inputs[index].shape);
  return index == 2 ? whole : whole.with(0, output.begin[0], output.end[0]);
}

void Suppress::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const int64_t n = inputs[0].shape()[2];
  std::ranges::fill(outputs[0].integers(), -1);
  for (int64_t batch = 0; batch < inputs[0].shape()[0]; ++batch) {
    const float* boxes = inputs[0].floats().data() + batch * 4 * n;
    const std::span<int32_t> classes = inputs[1].integers().subspan(batch * n);
    const std::span<int32_t> kept = outputs[0].integers().subspan(batch * count);
    int64_t done = 0;
    for (int32_t i = 0; i < n && done < count; ++i) {
      const auto hides = [&](int32_t j) {
        return classes[i] == classes[j] && overlap(boxes, n, i, j, inputs[2].floats()[0]);
      };
      if (classes[i] >= 0 && std::ranges::none_of(kept.first(done), hides)) kept[done++] = i;
    }
  }
}

}  // namespace pippin::ops
