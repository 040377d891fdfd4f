// A convolution as one matrix product for each tap, straight from the input. Taps that fall into
// the padding cost nothing, which with a large dilation or on a small picture is most of them.

#include <numeric>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "cpu/conv.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/panels.h"

namespace pippin::cpu {
namespace {

// With fewer, adding each tap's sums to the output would take as long as making them.
constexpr int64_t kLeastInputs = 48;
constexpr int64_t kMaxTaps = 81;

class TapConv final : public ConvKernel {
 public:
  explicit TapConv(const Site& site)
      : ConvKernel("convolution by taps", site), panels_(input_shape_[1], output_shape_[1]) {
    panels_.consider_rounding(site, true);
    traits_.name += panels_.name();
    // Threads that shared a cache line would hand it back and forth for each tap.
    traits_.align[1] = traits_.grain[1] = std::lcm(panels_.width(), kCacheLine / kFloatBytes);
    set_packed(op_.window[0].size * op_.window[1].size * panels_.bytes(), 0);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    const ArrayView& weights = inputs[0];
    for (int64_t tap = 0; tap < weights.strides[1]; ++tap) {
      panels_.pack(packed + tap * panels_.bytes(), [&](const Panels::Panel& panel) {
        const Shape shape{panels_.depth(), panel.columns};
        copy({address(weights, {panel.first}) + tap,
              DType::float32,
              shape,
              {weights.strides[1], weights.strides[0]}},
             {panel.data, DType::float32, shape, {panel.stride, 1}});
      });
    }
  }

  void run(const Call& call) const override {
    const Operands operands(call);
    const Box& box = call.box;
    for (int64_t n = box.begin[0]; n < box.end[0]; ++n) {
      const Box picture = box.with(0, n, n + 1);
      pass_over(operands, picture, true);
      for (int64_t tap = 0; tap < op_.window[0].size * op_.window[1].size; ++tap)
        add_tap(call, operands, picture, tap);
      if (!op_.activation.is_identity()) pass_over(operands, picture, false);
    }
  }

  double cycles(const Box& box) const override {
    // Of all the rows, since the planner takes one box to stand for the others.
    const Box column = box.with(2, 0, output_shape_[2]);
    double total = 0;
    for (int64_t tap = 0; tap < op_.window[0].size * op_.window[1].size; ++tap) {
      const Box part = reached(column, tap);
      if (part.empty()) continue;
      total += static_cast<double>(part.size(2)) *
               (100 + panels_.cycles(part.size(3), box.size(1)) +
                0.3 * static_cast<double>(part.size(3) * box.size(1)));
    }
    return total * static_cast<double>(box.size(0) * box.size(2)) /
               static_cast<double>(output_shape_[2]) +
           0.3 * static_cast<double>(box.elements());
  }

  int64_t scratch_bytes(const Box& box) const override {
    return panels_.scratch_bytes(box.size(3), true);
  }

 private:
  // The input that a tap reads for output 0 along an axis of the window.
  int64_t shift(int64_t tap, int axis) const {
    const int64_t place = axis == 0 ? tap / op_.window[1].size : tap % op_.window[1].size;
    return place * op_.window[axis].dilation - op_.window[axis].pad_begin;
  }

  // The outputs for which a tap lies inside the picture.
  Box reached(Box box, int64_t tap) const {
    for (const int axis : {2, 3}) {
      const int64_t stride = op_.window[axis - 2].stride;
      const int64_t first = std::max(box.begin[axis], ceil_div(-shift(tap, axis - 2), stride));
      const int64_t last = ceil_div(input_shape_[axis] - shift(tap, axis - 2), stride);
      box = box.with(axis, first, std::max(first, std::min(last, box.end[axis])));
    }
    return box;
  }

  void add_tap(const Call& call, const Operands& operands, const Box& box, int64_t tap) const {
    const auto& [rows, columns] = op_.window;
    const Box part = reached(box, tap);
    for (int64_t y = part.begin[2]; y < part.end[2] && !part.empty(); ++y) {
      float* sums = operands.output.at(box.begin[0], y, part.begin[3]);
      panels_.multiply({.rows = part.size(3),
                        .a = operands.input.at(box.begin[0], y * rows.stride + shift(tap, 0),
                                               part.begin[3] * columns.stride + shift(tap, 1)),
                        .a_stride = operands.input.pixel_stride * columns.stride,
                        .c = sums,
                        .c_stride = operands.output.pixel_stride,
                        .addend = sums,
                        .addend_stride = operands.output.pixel_stride},
                       call.packed + tap * panels_.bytes(), box.begin[1], box.end[1],
                       reinterpret_cast<float*>(call.scratch));
    }
  }

  // Products of no depth begin the sums with the bias and the addend, and activate them at the end.
  void pass_over(const Operands& operands, const Box& box, bool begins) const {
    const Pixels& addend = begins ? operands.addend : operands.output;
    for (int64_t y = box.begin[2]; y < box.end[2]; ++y) {
      for (int64_t channel = box.begin[1]; channel < box.end[1]; channel += panels_.width()) {
        const auto first = [&](const Pixels& pixels) {
          return pixels.at(box.begin[0], y, box.begin[3], channel);
        };
        simd::multiply({.rows = box.size(3),
                        .columns = std::min(panels_.width(), box.end[1] - channel),
                        .a = operands.bias,
                        .b = operands.bias,
                        .c = first(operands.output),
                        .c_stride = operands.output.pixel_stride,
                        .bias = begins ? operands.bias + channel : nullptr,
                        .addend = !begins || operands.adds ? first(addend) : nullptr,
                        .addend_stride = addend.pixel_stride,
                        .activation = begins ? ops::Activation{} : op_.activation});
      }
    }
  }

  Panels panels_;
};

}  // namespace

KernelPointer make_tap_conv(const Site& site) {
  const auto& op = *site.node.as<ops::Conv>();
  const int64_t taps = op.window[0].size * op.window[1].size;
  const bool suits = !op.transposed && op.groups == 1 && taps > 1 && taps <= kMaxTaps &&
                     site.input(0).shape[1] >= kLeastInputs && site.economy < Economy::compressed;
  return suits ? std::make_unique<TapConv>(site) : nullptr;
}

}  // namespace pippin::cpu
