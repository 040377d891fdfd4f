#include "ops/pool.h"

#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/slide.h"

namespace pippin::cpu {
namespace {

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

KernelPointer make_pool(const Site& site) { return std::make_unique<Pool>(site); }

}  // namespace pippin::cpu
