#pragma once

#include "cpu/kernel.h"
#include "ops/conv.h"

namespace pippin::cpu {

/// A view of a picture whose channels are innermost.
struct Pixels {
  explicit Pixels(const ArrayView& view)
      : data(static_cast<float*>(view.data)),
        picture_stride(view.strides[0]),
        row_stride(view.strides[2]),
        pixel_stride(view.strides[3]) {}

  float* at(int64_t picture, int64_t y, int64_t x, int64_t channel = 0) const {
    return data + (picture * picture_stride + y * row_stride + x * pixel_stride + channel);
  }

  float* data;
  int64_t picture_stride;
  int64_t row_stride;
  int64_t pixel_stride;
};

/// What the kernels for a convolution have in common.
class ConvKernel : public Kernel {
 protected:
  enum Input : uint8_t { kPicture, kWeights, kBias, kAddend };

  /// The operands of one call.
  struct Operands {
    explicit Operands(const Call& call)
        : input(call.inputs[kPicture]),
          output(call.outputs[0]),
          adds(call.inputs.size() > kAddend),
          addend(adds ? call.inputs[kAddend] : call.outputs[0]),
          bias(static_cast<const float*>(call.inputs[kBias].data)),
          weights(reinterpret_cast<const float*>(call.packed)) {}

    Pixels input;
    Pixels output;
    bool adds;
    Pixels addend;
    const float* bias;
    const float* weights;
  };

  ConvKernel(std::string name, const Site& site);

  /// Declares the packed weights. `variant` is what decides their form, besides the op and shapes.
  void set_packed(int64_t bytes, uint64_t variant);

  ops::Conv op_;
  Shape input_shape_;
  Shape output_shape_;
};

}  // namespace pippin::cpu
