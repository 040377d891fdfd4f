#include "cpu/conv.h"

#include "base/hash.h"

namespace pippin::cpu {

ConvKernel::ConvKernel(std::string name, const Site& site)
    : Kernel(std::move(name), site),
      op_(*site.node.as<ops::Conv>()),
      input_shape_(site.input(kPicture).shape),
      output_shape_(site.output().shape) {
  allow_any_box();
  take_channels_innermost();
  traits_.input_inner[kWeights].set();
  traits_.input_inner[kBias].set();
}

void ConvKernel::set_packed(int64_t bytes, uint64_t variant) {
  traits_.packed_inputs = {kWeights};
  // A cropped transposed convolution may use no weight at all, and no step makes an empty tensor.
  traits_.packed_bytes = std::max<int64_t>(bytes, 1);
  traits_.packed_key = hash_of(hash_bytes(traits_.name), variant, op_.groups, op_.transposed);
  for (const ops::Window& window : op_.window) {
    traits_.packed_key = hash_of(traits_.packed_key, window.stride, window.dilation);
  }
}

}  // namespace pippin::cpu
