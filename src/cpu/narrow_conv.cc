// A convolution with too few output channels to fill the multiply tile. Several neighbouring pixels
// are taken as one with more channels: their filters overlap, so a wider filter makes them all for
// little more than the price of one.

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/fail.h"
#include "cpu/conv.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/simd/multiply.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kMaxChannels = 32;

// The direct kernel for an op, with weights that are handed to it as floats.
KernelPointer direct_kernel(const ops::Conv& op, const Shape& input, const Shape& weights,
                            const Site& site) {
  return make_part(
      make_direct_conv, std::make_shared<ops::Conv>(op),
      {{{DType::float32, input}}, {{DType::float32, weights}}, {{DType::float32, {weights[0]}}}},
      site);
}

class NarrowConv final : public ConvKernel {
 public:
  NarrowConv(const Site& site, int64_t block)
      : ConvKernel(fmt::format("direct convolution of {} pixels at once", block), site),
        block_(block),
        wide_weights_(site.input(kWeights).shape) {
    single_ = direct_kernel(op_, input_shape_, wide_weights_, site);
    ops::Conv wide = op_;
    ops::Window& columns = wide.window[1];
    columns.size += (block - 1) * columns.stride;
    columns.stride *= block;
    wide_weights_[0] *= block;
    wide_weights_[3] = columns.size;
    wide_ = direct_kernel(wide, input_shape_, wide_weights_, site);

    traits_.align[1] = traits_.grain[1] = output_shape_[1];
    traits_.align[3] = traits_.grain[3] = block;
    wide_offset_ = round_up(single_->traits().packed_bytes, kCacheLine);
    // The wide filter is laid out after the packed ones, since `pack` may allocate nothing.
    filter_offset_ = wide_offset_ + wide_->traits().packed_bytes;
    set_packed(filter_offset_ + wide_weights_.elements() * kFloatBytes, wide_->traits().packed_key);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    single_->pack(inputs, packed);
    auto* filter = reinterpret_cast<float*>(packed + filter_offset_);
    const ArrayView wide{filter, DType::float32, wide_weights_, dense_strides(wide_weights_)};
    std::fill_n(filter, wide_weights_.elements(), 0.0F);
    for (int64_t pixel = 0; pixel < block_; ++pixel) {
      float* corner = address(wide, {pixel * output_shape_[1], 0, 0, pixel * op_.window[1].stride});
      copy(inputs[0], {corner, DType::float32, inputs[0].shape, wide.strides});
    }
    wide_->pack({&wide, 1}, packed + wide_offset_);
  }

  // Pixels that fill no block, or that have gaps between them, go one at a time.
  void run(const Call& call) const override {
    const int64_t channels = output_shape_[1];
    const Box blocks =
        call.outputs[0].strides[3] == channels ? blocks_of(call.box) : Box::whole({0, 0, 0, 0});
    Call rest = call;
    if (!blocks.empty()) {
      std::array<float, kMaxChannels> bias;
      for (int64_t i = 0; i < wide_weights_[0]; ++i)
        bias[i] = static_cast<const float*>(call.inputs[kBias].data)[i % channels];
      const std::array inputs{call.inputs[kPicture], call.inputs[kWeights], ArrayView{bias.data()}};
      ArrayView output = call.outputs[0];
      output.strides[3] *= block_;
      wide_->run({blocks, inputs, {&output, 1}, call.packed + wide_offset_, call.scratch});
      rest.box.begin[3] = blocks.end[3] * block_;
    }
    if (!rest.box.empty()) single_->run(rest);
  }

  double cycles(const Box& box) const override {
    const Box blocks = blocks_of(box);
    const Box rest = box.with(3, 0, box.size(3) % block_);
    return (blocks.empty() ? 0 : wide_->cycles(blocks)) +
           (rest.empty() ? 0 : single_->cycles(rest));
  }

  int64_t scratch_bytes(const Box& box) const override {
    return std::max(single_->scratch_bytes(box), wide_->scratch_bytes(blocks_of(box)));
  }

 private:
  Box blocks_of(const Box& box) const {
    const int64_t first = box.begin[3] / block_;
    return box.with(1, 0, wide_weights_[0]).with(3, first, first + box.size(3) / block_);
  }

  int64_t block_;
  Shape wide_weights_;
  KernelPointer single_;
  KernelPointer wide_;
  int64_t wide_offset_ = 0;
  int64_t filter_offset_ = 0;
};

}  // namespace

KernelPointer make_narrow_conv(const Site& site) {
  const auto& op = *site.node.as<ops::Conv>();
  const ops::Window& columns = op.window[1];
  const Shape& shape = site.output().shape;
  const int64_t block = int64_t{2} * simd::unit().lanes / shape[1];
  const bool suits = block >= 2 && shape[3] >= 4 * block && columns.size > columns.stride &&
                     columns.dilation == 1 && op.groups == 1 && !op.transposed &&
                     site.input_count() == 3 && site.economy < Economy::plain &&
                     site.input(1).shape.elements() * block < (int64_t{1} << 20);
  return suits ? std::make_unique<NarrowConv>(site, block) : nullptr;
}

}  // namespace pippin::cpu
