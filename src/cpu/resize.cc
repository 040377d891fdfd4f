#include "ops/resize.h"

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "cpu/conv.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/simd/move.h"

namespace pippin::cpu {
namespace {

// Lines of such narrow pixels fill vectors only if they have no gaps.
constexpr int64_t kFewChannels = 8;

// Resamples the input rows across, each only once, and blends two of those for an output row.
class Resize final : public Kernel {
 public:
  explicit Resize(const Site& site)
      : Kernel("resize", site),
        op_(*site.node.as<ops::Resize>()),
        keeps_lines_(op_.linear || site.input(0).shape[1] < kFewChannels) {
    allow_any_box();
    take_channels_innermost();
    traits_.grain[1] = 16;
    if (const int64_t channels = site.output().shape[1]; channels < kFewChannels)
      traits_.align[1] = traits_.grain[1] = channels;
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const Pixels input(call.inputs[0]);
    const Pixels output(call.outputs[0]);
    const int64_t width = box.size(3);
    const int64_t channels = box.size(1);
    auto* places = reinterpret_cast<simd::Between*>(call.scratch);
    for (int64_t i = 0; i < width; ++i) {
      const ops::Sampling::Taps taps = taps_of(call, 1, box.begin[3] + i);
      places[i] = {taps.first * input.pixel_stride, taps.second * input.pixel_stride, taps.weight};
    }

    auto* lines = reinterpret_cast<float*>(call.scratch + places_bytes(box));
    for (int64_t n = box.begin[0]; n < box.end[0]; ++n) {
      std::array<int64_t, 2> held{-1, -1};
      const auto line = [&](int64_t y) {
        float* resampled = lines + y % 2 * width * channels;
        if (std::exchange(held[y % 2], y) != y) {
          simd::blend_pixels(input.at(n, y, 0, box.begin[1]), places, width, channels, resampled,
                             channels);
        }
        return resampled;
      };
      const int64_t pieces = output.pixel_stride == channels ? 1 : width;
      const int64_t piece = width / pieces * channels;
      for (int64_t y = box.begin[2]; y < box.end[2]; ++y) {
        const ops::Sampling::Taps taps = taps_of(call, 0, y);
        float* to = output.at(n, y, box.begin[3], box.begin[1]);
        if (!keeps_lines_) {
          simd::blend_pixels(input.at(n, taps.first, 0, box.begin[1]), places, width, channels, to,
                             output.pixel_stride);
          continue;
        }
        const float* above = line(taps.first);
        const float* below = line(taps.second);
        for (int64_t i = 0; i < pieces; ++i) {
          simd::blend(above + i * piece, below + i * piece, taps.weight,
                      to + i * output.pixel_stride, piece);
        }
      }
    }
  }

  double cycles(const Box& box) const override {
    const int64_t lines = box.size(0) * (box.size(2) + (op_.linear ? 2 : 0));
    return static_cast<double>(box.size(3)) *
           (12 + static_cast<double>(lines) * (3 + 0.25 * static_cast<double>(box.size(1))));
  }

  int64_t scratch_bytes(const Box& box) const override {
    return places_bytes(box) + (keeps_lines_ ? 2 * box.size(3) * box.size(1) * kFloatBytes : 0);
  }

 private:
  static int64_t places_bytes(const Box& box) {
    return round_up(box.size(3) * int64_t{sizeof(simd::Between)}, kCacheLine);
  }

  ops::Sampling::Taps taps_of(const Call& call, int axis, int64_t output) const {
    const ops::Sampling::Taps taps =
        op_.sampling[axis].taps(output, call.inputs[0].shape[2 + axis]);
    return op_.linear ? taps : ops::Sampling::Taps{taps.first, taps.first, 0};
  }

  ops::Resize op_;
  bool keeps_lines_;  // Wide pixels are copied as fast from the input.
};

}  // namespace

KernelPointer make_resize(const Site& site) { return std::make_unique<Resize>(site); }

}  // namespace pippin::cpu
