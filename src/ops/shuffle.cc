#include "ops/shuffle.h"

#include "base/arithmetic.h"
#include "ops/rules.h"

namespace pippin::ops {

std::string Shuffle::attributes() const {
  return fmt::format("block {}, to_space {}, channel_major {}", block, to_space, channel_major);
}

std::vector<Type> Shuffle::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  expect_rank(inputs[0], 4);
  const Shape& x = inputs[0].shape;
  require(block >= 1 && block <= 4096, "the block size {} is out of range", block);
  const int64_t area = block * block;
  require(to_space ? x[1] % area == 0 : x[2] % block == 0 && x[3] % block == 0,
          "the shape {} doesn't divide into blocks of {}", x, block);
  return {{inputs[0].dtype, to_space ? Shape{x[0], x[1] / area, x[2] * block, x[3] * block}
                                     : Shape{x[0], x[1] * area, x[2] / block, x[3] / block}}};
}

Box Shuffle::region(int /*index*/, const Box& output, std::span<const Type> inputs) const {
  Box box = output.with(1, 0, inputs[0].shape[1]);
  for (const int axis : {2, 3}) {
    box = to_space ? box.with(axis, box.begin[axis] / block, ceil_div(box.end[axis], block))
                   : box.with(axis, box.begin[axis] * block, box.end[axis] * block);
  }
  return box;
}

void Shuffle::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const Shape& shallow = (to_space ? outputs : inputs)[0].shape();
  const Shape deep_strides = dense_strides((to_space ? inputs : outputs)[0].shape());
  Shape index{0, 0, 0, 0};
  for (int64_t i = 0; i < outputs[0].size(); ++i, advance(index, shallow)) {
    const int64_t pixel = index[2] % block * block + index[3] % block;
    const int64_t channel =
        channel_major ? index[1] * block * block + pixel : pixel * shallow[1] + index[1];
    const int64_t deep =
        offset_of({index[0], channel, index[2] / block, index[3] / block}, deep_strides);
    outputs[0].set(to_space ? i : deep, inputs[0].get(to_space ? deep : i));
  }
}

}  // namespace pippin::ops
