// Convolutions whose outputs each read few channels, such as depthwise ones.

#include "base/arithmetic.h"
#include "cpu/conv.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/simd/move.h"
#include "cpu/simd/multiply.h"
#include "cpu/slide.h"

namespace pippin::cpu {
namespace {

class SlidingConv : public ConvKernel {
 protected:
  using ConvKernel::ConvKernel;

  // `row` lacks only what is particular to a line.
  void slide_filter(const Call& call, simd::Slide row, int64_t joined) const {
    const Operands operands(call);
    const int64_t channel = call.box.begin[1];
    row.addend_stride = operands.addend.pixel_stride;
    row.activation = op_.activation;
    slide_lines(call, op_.window, row, [&](int64_t n, int64_t y, int64_t first_tap) {
      row.weights = operands.weights + first_tap * op_.window[1].size * row.tap_stride + channel;
      if (operands.adds) row.addend = operands.addend.at(n, y, 0, channel);
      slide_joined(row, joined);
    });
  }

  int64_t taps() const { return op_.window[0].size * op_.window[1].size; }
};

class DepthwiseConv final : public SlidingConv {
 public:
  explicit DepthwiseConv(const Site& site)
      : SlidingConv("depthwise convolution", site), joined_(pixels_to_join(output_shape_[1])) {
    traits_.grain[1] = 16;
    traits_.grain[3] = 8;
    if (joined_ > 1) traits_.align[1] = output_shape_[1];
    set_packed(joined_ * site.input(kWeights).shape.elements() * kFloatBytes, 0);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    ArrayView repeated = inputs[0];
    repeated.shape[1] = joined_;
    repeated.strides[1] = 0;
    const Shape& shape = repeated.shape;
    const int64_t tap = joined_ * shape[0];
    copy(repeated, {packed, DType::float32, shape, {1, shape[0], shape[3] * tap, tap}});
    simd::flush_subnormals(reinterpret_cast<float*>(packed), shape.elements());
  }

  void run(const Call& call) const override {
    simd::Slide row{.tap_stride = joined_ * output_shape_[1],
                    .bias = Operands(call).bias + call.box.begin[1]};
    if (joined_ > 1) {
      simd::move({joined_, output_shape_[1], row.bias, 0, 1, call.scratch, output_shape_[1]});
      row.bias = reinterpret_cast<float*>(call.scratch);
    }
    slide_filter(call, row, joined_);
  }

  double cycles(const Box& box) const override {
    return slide_cycles(box, taps(), op_.window[1].stride == 1);
  }

  int64_t scratch_bytes(const Box& /*box*/) const override {
    return joined_ > 1 ? joined_ * output_shape_[1] * kFloatBytes : 0;
  }

 private:
  int64_t joined_;
};

// It gathers nothing, which with few input channels takes as long as multiplying.
class GroupedConv final : public SlidingConv {
 public:
  explicit GroupedConv(const Site& site)
      : SlidingConv("sliding convolution", site),
        lanes_(simd::unit().lanes),
        groups_{input_shape_[1] / op_.groups, output_shape_[1] / op_.groups},
        padded_(round_up(output_shape_[1], lanes_)) {
    for (int64_t place = 0; place < padded_; place += lanes_) {
      const auto [begin, end] = groups_.reach(first_output(place), lanes_);
      reach_ = std::max(reach_, end - begin);
    }
    traits_.align[1] = traits_.grain[1] = output_shape_[1];
    traits_.grain[3] = 8;
    set_packed(taps() * reach_ * padded_ * kFloatBytes, 0);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    auto* to = reinterpret_cast<float*>(packed);
    std::fill_n(to, taps() * reach_ * padded_, 0.0F);
    for (int64_t place = 0; place < padded_; ++place) {
      const int64_t first = first_output(place / lanes_ * lanes_);
      const int64_t output = first + place % lanes_;
      const int64_t input = groups_.reach(output, 1).first - groups_.reach(first, 1).first;
      simd::move({taps(), groups_.inputs, address(inputs[0], {output}), 1, taps(),
                  to + input * padded_ + place, reach_ * padded_, padded_});
    }
    simd::flush_subnormals(to, taps() * reach_ * padded_);
  }

  void run(const Call& call) const override {
    slide_filter(call,
                 {.kind = simd::Slide::Kind::grouped,
                  .tap_stride = reach_ * padded_,
                  .bias = Operands(call).bias,
                  .groups = groups_},
                 1);
  }

  double cycles(const Box& box) const override {
    const ops::Window& columns = op_.window[1];
    const bool reuses = columns.size == 3 && columns.stride <= 2 && columns.dilation == 1;
    const double per_tap = !reuses ? 1.6 : columns.stride == 1 ? 0.72 : 1.1;
    const int64_t vectors = box.size(0) * box.size(2) * round_up(box.size(3), 8) * padded_ / lanes_;
    return static_cast<double>(vectors) * (8 + per_tap * static_cast<double>(taps() * reach_));
  }

 private:
  // The last vector goes back over channels that are done.
  int64_t first_output(int64_t place) const { return std::min(place, output_shape_[1] - lanes_); }

  int64_t lanes_;
  simd::Groups groups_;
  int64_t padded_;
  int64_t reach_ = 0;
};

}  // namespace

KernelPointer make_depthwise_conv(const Site& site) {
  const auto& op = *site.node.as<ops::Conv>();
  if (op.transposed || op.groups != site.input(0).shape[1] || op.groups != site.output().shape[1]) {
    return nullptr;
  }
  return std::make_unique<DepthwiseConv>(site);
}

KernelPointer make_grouped_conv(const Site& site) {
  const bool suits = !site.node.as<ops::Conv>()->transposed && site.input(1).shape[1] <= 32 &&
                     site.output().shape[1] >= simd::unit().lanes;
  return suits ? std::make_unique<GroupedConv>(site) : nullptr;
}

}  // namespace pippin::cpu
