// The kernels whose window treats each channel alone: depthwise convolution and pooling.

#include "cpu/simd/slide.h"

#include "base/arithmetic.h"
#include "cpu/conv.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/simd/move.h"
#include "cpu/simd/multiply.h"
#include "ops/pool.h"

namespace pippin::cpu {
namespace {

// Completes `row` for each line of the box, and lets `adjust(picture, y, first tap)` add the rest.
template <class Adjust>
void slide_lines(const Call& call, const std::array<ops::Window, 2>& window, simd::Slide& row,
                 const Adjust& adjust) {
  const Box& box = call.box;
  const Pixels input(call.inputs[0]);
  const Pixels output(call.outputs[0]);
  const ops::Window& rows = window[0];
  row.channels = box.size(1);
  row.window = window[1];
  row.first = box.begin[3];
  row.last = box.end[3];
  row.width = call.inputs[0].shape[3];
  row.row_stride = input.row_stride * rows.dilation;
  row.pixel_stride = input.pixel_stride;
  row.output_stride = output.pixel_stride;
  for (int64_t n = box.begin[0]; n < box.end[0]; ++n) {
    for (int64_t y = box.begin[2]; y < box.end[2]; ++y) {
      const int64_t top = y * rows.stride - rows.pad_begin;
      const int64_t first = std::clamp<int64_t>(ceil_div(-top, rows.dilation), 0, rows.size);
      row.rows =
          std::clamp(ceil_div(call.inputs[0].shape[2] - top, rows.dilation), first, rows.size) -
          first;
      row.input = input.at(n, top + first * rows.dilation, 0, box.begin[1]);
      row.output = output.at(n, y, 0, box.begin[1]);
      adjust(n, y, first);
      simd::slide(row);
    }
  }
}

double slide_cycles(const Box& box, const std::array<ops::Window, 2>& window) {
  const int64_t lanes = simd::unit().lanes;
  const int64_t vectors =
      box.size(0) * ceil_div(box.size(1), lanes) * box.size(2) * round_up(box.size(3), 8);
  const double per_tap = box.size(1) < lanes ? 2.5 : 0.7;
  return static_cast<double>(vectors) *
         (2 + per_tap * static_cast<double>(window[0].size * window[1].size));
}

class DepthwiseConv final : public ConvKernel {
 public:
  explicit DepthwiseConv(const Site& site) : ConvKernel("depthwise convolution", site) {
    traits_.grain[1] = 16;
    traits_.grain[3] = 8;
    set_packed(site.input(kWeights).shape.elements() * kFloatBytes, 0);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    const Shape& shape = inputs[0].shape;
    copy(inputs[0], {packed, DType::float32, shape, {1, 1, shape[3] * shape[0], shape[0]}});
    simd::flush_subnormals(reinterpret_cast<float*>(packed), shape.elements());
  }

  void run(const Call& call) const override {
    const Operands operands(call);
    const int64_t channel = call.box.begin[1];
    simd::Slide row{.tap_stride = output_shape_[1],
                    .bias = operands.bias + channel,
                    .addend_stride = operands.addend.pixel_stride,
                    .activation = op_.activation};
    slide_lines(call, op_.window, row, [&](int64_t n, int64_t y, int64_t first_tap) {
      row.weights = operands.weights + first_tap * op_.window[1].size * row.tap_stride + channel;
      if (operands.adds) row.addend = operands.addend.at(n, y, 0, channel);
    });
  }

  double cycles(const Box& box) const override { return slide_cycles(box, op_.window); }
};

class Pool final : public Kernel {
 public:
  explicit Pool(const Site& site) : Kernel("pooling", site), op_(*site.node.as<ops::Pool>()) {
    allow_any_box();
    take_channels_innermost();
    traits_.grain[1] = 16;
    traits_.grain[3] = 8;
  }

  void run(const Call& call) const override {
    using Kind = simd::Slide::Kind;
    simd::Slide row{.kind = op_.kind == ops::Pool::Kind::max  ? Kind::max
                            : op_.kind == ops::Pool::Kind::l2 ? Kind::l2
                                                              : Kind::average,
                    .divisor = op_.count_padding ? op_.window[0].size * op_.window[1].size : 0};
    slide_lines(call, op_.window, row, [](int64_t, int64_t, int64_t) {});
  }

  double cycles(const Box& box) const override { return 1.3 * slide_cycles(box, op_.window); }

 private:
  ops::Pool op_;
};

}  // namespace

KernelPointer make_depthwise_conv(const Site& site) {
  const auto& op = *site.node.as<ops::Conv>();
  if (op.transposed || op.groups != site.input(0).shape[1] || op.groups != site.output().shape[1]) {
    return nullptr;
  }
  return std::make_unique<DepthwiseConv>(site);
}

KernelPointer make_pool(const Site& site) { return std::make_unique<Pool>(site); }

}  // namespace pippin::cpu
