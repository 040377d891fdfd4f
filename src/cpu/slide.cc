// The kernels that slide a window along each line: pooling, and convolutions whose outputs each
// read few channels.

#include "cpu/simd/slide.h"

#include <numeric>
#include <utility>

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

// So many pixels of fewer channels than lanes fill whole vectors.
int64_t pixels_to_join(int64_t channels) {
  const int64_t lanes = simd::unit().lanes;
  return channels < lanes ? lanes / std::gcd(channels, lanes) : 1;
}

// Where the window is inside the row, runs of `joined` pixels are taken as single pixels with more
// channels. The weights and the bias must repeat that often.
void slide_joined(simd::Slide row, int64_t joined) {
  const ops::Window& window = row.window;
  const int64_t first = std::max(row.first, window.pad_begin);
  const int64_t runs =
      (std::min(row.last, row.width + window.pad_begin - window.span() + 1) - first) / joined;
  if (joined == 1 || runs <= 0 || window.stride != 1 || row.pixel_stride != row.channels ||
      row.output_stride != row.channels || row.addend != nullptr) {
    return simd::slide(row);
  }
  simd::Slide wide = row;
  wide.channels = wide.output_stride = joined * row.channels;
  wide.window.stride = joined;
  wide.window.pad_begin -= first;
  wide.first = 0;
  wide.last = runs;
  wide.output += first * row.channels;
  simd::slide(wide);
  const int64_t last = std::exchange(row.last, first);
  simd::slide(row);
  row.first = first + runs * joined;
  row.last = last;
  simd::slide(row);
}

// Completes `row` for each line of the box, and has `make(picture, y, first tap)` slide it.
template <class Make>
void slide_lines(const Call& call, const std::array<ops::Window, 2>& window, simd::Slide& row,
                 const Make& make) {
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
      make(n, y, first);
    }
  }
}

double slide_cycles(const Box& box, int64_t taps, bool joins) {
  const int64_t lanes = simd::unit().lanes;
  const bool narrow = box.size(1) < lanes;
  const int64_t line = narrow && joins ? ceil_div(box.size(1) * box.size(3), lanes) + 64
                                       : ceil_div(box.size(1), lanes) * round_up(box.size(3), 8);
  return static_cast<double>(box.size(0) * box.size(2) * line) *
         (2 + (narrow && !joins ? 2.5 : 0.7) * static_cast<double>(taps));
}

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

class Pool final : public Kernel {
 public:
  explicit Pool(const Site& site)
      : Kernel("pooling", site),
        op_(*site.node.as<ops::Pool>()),
        input_width_(site.input(0).shape[3]),
        joined_(pixels_to_join(site.output().shape[1])),
        separates_(op_.kind != ops::Pool::Kind::l2 && op_.window[1].dilation == 1 &&
                   2 * taps(false) > 3 * taps(true)) {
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
    const int64_t joined = call.box.size(1) == call.outputs[0].shape[1] ? joined_ : 1;
    slide_lines(call, op_.window, row, [&](int64_t, int64_t, int64_t) {
      separates_ ? slide_twice(row, joined, reinterpret_cast<float*>(call.scratch))
                 : slide_joined(row, joined);
    });
  }

  double cycles(const Box& box) const override {
    return 1.3 * slide_cycles(box, taps(separates_), op_.window[1].stride == 1);
  }

  int64_t scratch_bytes(const Box& box) const override {
    const ops::Window& window = op_.window[1];
    const int64_t width = std::min(input_width_, box.size(3) * window.stride + window.size);
    return separates_ ? width * box.size(1) * kFloatBytes : 0;
  }

 private:
  int64_t taps(bool separate) const {
    const auto& [rows, columns] = op_.window;
    return separate ? rows.size * columns.stride + columns.size : rows.size * columns.size;
  }

  // Down each column into `line`, and then along that.
  void slide_twice(simd::Slide across, int64_t joined, float* line) const {
    const ops::Window& window = across.window;
    simd::Slide down = across;
    down.window = {};
    down.first = std::max<int64_t>(across.first * window.stride - window.pad_begin, 0);
    down.last =
        std::min((across.last - 1) * window.stride - window.pad_begin + window.size, across.width);
    across.input = down.output = line - down.first * across.channels;
    across.pixel_stride = down.output_stride = across.channels;
    across.rows = 1;
    down.divisor /= window.size;
    across.divisor /= op_.window[0].size;
    slide_joined(down, joined);
    slide_joined(across, joined);
  }

  ops::Pool op_;
  int64_t input_width_;
  int64_t joined_;
  bool separates_;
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

KernelPointer make_pool(const Site& site) { return std::make_unique<Pool>(site); }

}  // namespace pippin::cpu
