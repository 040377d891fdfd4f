#include "ops/random.h"

#include "ops/rules.h"

namespace pippin::ops {

std::string Random::attributes() const { return fmt::format("shape {}, stream {}", shape, stream); }

std::vector<Type> Random::infer(std::span<const Type> inputs) const {
  expect_inputs(inputs, 1, 1);
  require(inputs[0] == Type{DType::int32, {1}}, "expected one int32 as the seed");
  return {{DType::float32, shape}};
}

Box Random::region(int index, const Box& /*output*/, std::span<const Type> inputs) const {
  return Box::whole(inputs[index].shape);
}

void Random::reference(std::span<const Tensor> inputs, std::span<const Tensor> outputs) const {
  const auto seed = static_cast<uint32_t>(inputs[0].integers()[0]);
  for (int64_t i = 0; i < outputs[0].size(); ++i)
    outputs[0].set(i, element(seed, stream, static_cast<uint32_t>(i)));
}

}  // namespace pippin::ops
