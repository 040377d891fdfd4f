// Any convolution as matrix products: each output pixel's inputs are gathered into one row.

#include <numeric>

#include "base/arithmetic.h"
#include "base/hash.h"
#include "cpu/conv.h"
#include "cpu/copy.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/panels.h"
#include "cpu/simd/move.h"

namespace pippin::cpu {
namespace {

// The outputs along one axis that use the same taps: all, or every stride-th when transposed.
// Number j of them is output `j * output_step + output_offset`, and its tap t reads input
// `j * input_step + input_offset + t * tap_step`.
struct Phase {
  int64_t output_step = 1;
  int64_t output_offset = 0;
  int64_t input_step = 1;
  int64_t input_offset = 0;
  int64_t tap_step = 1;
  int64_t taps = 0;
  int64_t first_weight = 0;  // Where the taps are in the filter.
  int64_t weight_step = 1;

  // The first number whose output is at or after `output`.
  int64_t number_from(int64_t output) const {
    return ceil_div(output - output_offset, output_step);
  }
  int64_t output(int64_t number) const { return number * output_step + output_offset; }
  int64_t input(int64_t number, int64_t tap) const {
    return number * input_step + input_offset + tap * tap_step;
  }
};

std::vector<Phase> phases_of(const ops::Window& window, bool transposed, int64_t outputs) {
  if (!transposed) {
    return {{.input_step = window.stride,
             .input_offset = -window.pad_begin,
             .tap_step = window.dilation,
             .taps = window.size}};
  }
  std::vector<Phase> phases;
  const int64_t period = window.stride / std::gcd(window.stride, window.dilation);
  for (int64_t output = 0; output < std::min(window.stride, outputs); ++output) {
    Phase phase{.output_step = window.stride,
                .output_offset = output,
                .tap_step = period * window.dilation / window.stride,
                .weight_step = -period};
    for (int64_t k = 0; k < window.size; ++k) {
      const int64_t distance = output + window.pad_begin - k * window.dilation;
      if (distance % window.stride != 0) continue;
      ++phase.taps;
      phase.first_weight = k;
      phase.input_offset = distance / window.stride;
    }
    phases.push_back(phase);
  }
  return phases;
}

// Narrow groups are joined, with zeros between them, until they fill a vector.
int64_t groups_to_join(int64_t groups, int64_t outputs_per_group) {
  const int64_t lanes = simd::unit().lanes;
  int64_t best = 1;
  for (int64_t count = 2; count <= groups && count * outputs_per_group <= 2 * lanes; ++count) {
    if (groups % count == 0 && best * outputs_per_group < lanes) best = count;
  }
  return best;
}

class DirectConv final : public ConvKernel {
 public:
  explicit DirectConv(const Site& site)
      : ConvKernel("direct convolution", site),
        joined_(groups_to_join(op_.groups, output_shape_[1] / op_.groups)),
        groups_(op_.groups / joined_),
        inputs_(input_shape_[1] / groups_),
        outputs_(output_shape_[1] / groups_),
        lean_(site.economy != Economy::none) {
    int64_t bytes = 0;
    for (const Phase& rows : phases_of(op_.window[0], op_.transposed, output_shape_[2])) {
      for (const Phase& columns : phases_of(op_.window[1], op_.transposed, output_shape_[3])) {
        parts_.push_back({rows, columns, {rows.taps * columns.taps * inputs_, outputs_}, bytes});
        Panels& panels = parts_.back().panels;
        if (op_.groups == 1 && !op_.transposed) {
          traits_.packs_codes =
              panels.keep_coded(site, kWeights, {.taps = rows.taps * columns.taps});
        }
        panels.consider_rounding(site, true);
        bytes += groups_ * panels.bytes();
      }
    }
    traits_.name += parts_.front().panels.name();
    const auto is_plain = [](const ops::Window& window) {
      return window.size == 1 && window.stride == 1 && window.pad_begin == 0 && window.pad_end == 0;
    };
    gathers_ = !is_plain(op_.window[0]) || !is_plain(op_.window[1]);
    int64_t width = 1;
    for (const Part& part : parts_) width = std::lcm(width, part.panels.width());
    traits_.align[1] = traits_.grain[1] = op_.groups > 1 ? outputs_ : width;
    traits_.grain[2] = parts_.front().rows.output_step;
    set_packed(bytes, op_.transposed ? hash_of_phases() : 0);
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    if (traits_.packs_codes) return parts_.front().panels.pack_codes(inputs, packed);
    for (const Part& part : parts_) {
      for (int64_t group = 0; group < groups_; ++group) {
        part.panels.pack(packed + part.offset + group * part.panels.bytes(),
                         [&](const Panels::Panel& panel) { fill(inputs[0], part, group, panel); });
      }
    }
  }

  void run(const Call& call) const override {
    const Operands operands(call);
    for (const Part& part : parts_) {
      Box numbers = call.box;
      for (const auto& [axis, phase] : {std::pair(2, &part.rows), std::pair(3, &part.columns)}) {
        numbers.begin[axis] = phase->number_from(call.box.begin[axis]);
        numbers.end[axis] = phase->number_from(call.box.end[axis]);
      }
      if (!numbers.empty())
        run_part(operands, part, numbers, reinterpret_cast<float*>(call.scratch));
    }
  }

  double cycles(const Box& box) const override {
    const int64_t groups = ceil_div(box.size(1), outputs_);
    const int64_t pixels = ceil_div(box.elements() / box.size(1), std::ssize(parts_));
    double total = 0;
    for (const Part& part : parts_) {
      // Parts of lines may have gaps between them, and then each is a product of its own.
      const int64_t run =
          box.size(3) < output_shape_[3] ? ceil_div(box.size(3), part.columns.output_step) : pixels;
      const int64_t block = even_piece(run, block_pixels(part));
      // Each group and row of taps takes some calls for each line, to heed its ends.
      const double ends =
          150 * static_cast<double>(part.rows.taps) / static_cast<double>(box.size(3));
      const double gathering =
          gathers_ ? static_cast<double>(part.panels.depth()) / 5 + 8 + ends : 0;
      total += static_cast<double>(pixels) *
               (gathering + part.panels.cycles(block, std::min(box.size(1), outputs_)) /
                                static_cast<double>(block));
    }
    return total * static_cast<double>(groups);
  }

  int64_t scratch_bytes(const Box& box) const override {
    int64_t bytes = 0;
    for (const Part& part : parts_) {
      const int64_t pixels = std::min(block_pixels(part), box.elements() / box.size(1));
      bytes = std::max(bytes, part.panels.scratch_bytes(pixels, true) +
                                  (gathers_ ? pixels * part.panels.depth() * kFloatBytes : 0));
    }
    return bytes;
  }

 private:
  // One phase of the rows with one of the columns: a matrix for each group.
  struct Part {
    Phase rows;
    Phase columns;
    Panels panels;
    int64_t offset;
  };

  uint64_t hash_of_phases() const {
    uint64_t hash = 0;
    for (const Part& part : parts_) {
      hash = hash_of(hash, part.rows.first_weight, part.rows.taps, part.columns.first_weight,
                     part.columns.taps);
    }
    return hash;
  }

  void fill(const ArrayView& weights, const Part& part, int64_t group,
            const Panels::Panel& panel) const {
    const int64_t inputs = inputs_ / joined_;
    const int64_t outputs = outputs_ / joined_;
    const Shape& from = weights.strides;
    const int64_t output_stride = from[op_.transposed ? 1 : 0];
    const int64_t tap_stride = inputs_ * panel.stride;
    for (int64_t member = 0; member < joined_; ++member) {
      const int64_t first = std::max(panel.first, member * outputs);
      const int64_t last = std::min(panel.first + panel.columns, (member + 1) * outputs);
      if (first >= last) continue;
      const int64_t source =
          (group * joined_ + member) * (op_.transposed ? inputs : outputs) * from[0] +
          (first - member * outputs) * output_stride + part.rows.first_weight * from[2] +
          part.columns.first_weight * from[3];
      const Shape shape{part.rows.taps, part.columns.taps, inputs, last - first};
      copy({static_cast<float*>(weights.data) + source,
            DType::float32,
            shape,
            {part.rows.weight_step * from[2], part.columns.weight_step * from[3],
             from[op_.transposed ? 0 : 1], output_stride}},
           {panel.data + member * inputs * panel.stride + first - panel.first,
            DType::float32,
            shape,
            {part.columns.taps * tap_stride, tap_stride, panel.stride, 1}});
    }
  }

  // Gathered rows should stay in cache, yet be enough to pay for reading the weights.
  int64_t block_pixels(const Part& part) const {
    if (!gathers_) return part.panels.block_rows();
    const int64_t row_bytes = std::max<int64_t>(part.panels.depth(), 1) * kFloatBytes;
    const int64_t fitting = private_cache_bytes() / (lean_ ? 8 : 3) / row_bytes / 24 * 24;
    return std::clamp<int64_t>(fitting, lean_ ? 24 : 72, 240);
  }

  // `numbers` has the phases' numbers in the place of rows and columns.
  void run_part(const Operands& operands, const Part& part, const Box& numbers,
                float* scratch) const {
    // A product's rows are evenly spaced, so it spans several lines only if those have no gaps.
    const int64_t width = numbers.size(3);
    const auto spans = [&](const Pixels& pixels, int64_t row_step, int64_t column_step) {
      return pixels.row_stride * row_step == width * pixels.pixel_stride * column_step;
    };
    const bool spans_lines =
        spans(operands.output, part.rows.output_step, part.columns.output_step) &&
        spans(operands.addend, part.rows.output_step, part.columns.output_step) &&
        (gathers_ || spans(operands.input, 1, 1));
    const int64_t lines = spans_lines ? numbers.size(2) : 1;
    const int64_t block = gathers_ ? even_piece(lines * width, block_pixels(part)) : lines * width;

    for (int64_t n = numbers.begin[0]; n < numbers.end[0]; ++n) {
      for (int64_t line = numbers.begin[2]; line < numbers.end[2]; line += lines) {
        for (int64_t first = 0; first < lines * width; first += block) {
          run_block(operands, part, numbers,
                    {n, 0, line + first / width, numbers.begin[3] + first % width},
                    std::min(block, lines * width - first), scratch);
        }
      }
    }
  }

  void run_block(const Operands& operands, const Part& part, const Box& numbers, const Shape& start,
                 int64_t pixels, float* scratch) const {
    const int64_t y = part.rows.output(start[2]);
    const int64_t x = part.columns.output(start[3]);
    const int64_t step = part.columns.output_step;
    float* rows = scratch + part.panels.scratch_bytes(pixels, true) / kFloatBytes;
    for (int64_t group = numbers.begin[1] / outputs_; group * outputs_ < numbers.end[1]; ++group) {
      const int64_t channel = group * outputs_;
      const simd::Product product{
          .rows = pixels,
          .a = gathers_ ? rows : operands.input.at(start[0], y, x, group * inputs_),
          .a_stride = gathers_ ? part.panels.depth() : operands.input.pixel_stride,
          .c = operands.output.at(start[0], y, x, channel),
          .c_stride = operands.output.pixel_stride * step,
          .bias = operands.bias + channel,
          .addend = operands.adds ? operands.addend.at(start[0], y, x, channel) : nullptr,
          .addend_stride = operands.addend.pixel_stride * step,
          .activation = op_.activation};
      Shape at = start;
      at[1] = group * inputs_;
      for (int64_t done = 0; gathers_ && done < pixels; ++at[2], at[3] = numbers.begin[3]) {
        const int64_t count = std::min(pixels - done, numbers.end[3] - at[3]);
        gather_line(operands.input, part, at, count, rows + done * product.a_stride);
        done += count;
      }
      part.panels.multiply(product,
                           reinterpret_cast<const std::byte*>(operands.weights) + part.offset +
                               group * part.panels.bytes(),
                           std::max<int64_t>(numbers.begin[1] - channel, 0),
                           std::min(numbers.end[1] - channel, outputs_), scratch);
    }
  }

  // Gathers the inputs of `count` outputs in one line, from `at` on.
  void gather_line(const Pixels& input, const Part& part, const Shape& at, int64_t count,
                   float* rows) const {
    static constexpr float kZero = 0;
    const Phase& columns = part.columns;
    const int64_t depth = part.panels.depth();
    // The outputs, counted from `at`, for which a tap lies inside the picture.
    const auto first_inside = [&](int64_t tap, int64_t edge) {
      return std::clamp<int64_t>(ceil_div(edge - columns.input(at[3], tap), columns.input_step), 0,
                                 count);
    };
    const bool taps_touch = columns.tap_step * input.pixel_stride == inputs_;
    const int64_t left = taps_touch ? first_inside(0, 0) : count;
    const int64_t right =
        std::max(left, taps_touch ? first_inside(columns.taps - 1, input_shape_[3]) : 0);

    for (int64_t row_tap = 0; row_tap < part.rows.taps; ++row_tap) {
      const int64_t y = part.rows.input(at[2], row_tap);
      float* line = rows + row_tap * columns.taps * inputs_;
      const auto move = [&](int64_t first, int64_t last, int64_t tap, int64_t taps, bool inside) {
        if (first >= last) return;
        simd::move({last - first, taps * inputs_,
                    inside ? input.at(at[0], y, columns.input(at[3] + first, tap), at[1]) : &kZero,
                    inside ? columns.input_step * input.pixel_stride : 0, inside ? 1 : 0,
                    line + first * depth + tap * inputs_, depth});
      };
      if (y < 0 || y >= input_shape_[2]) {
        move(0, count, 0, columns.taps, false);
        continue;
      }
      move(left, right, 0, columns.taps, true);
      for (int64_t tap = 0; tap < columns.taps && right - left < count; ++tap) {
        const int64_t begin = first_inside(tap, 0);
        const int64_t end = first_inside(tap, input_shape_[3]);
        move(0, begin, tap, 1, false);
        move(begin, std::min(left, end), tap, 1, true);
        move(std::max(right, begin), end, tap, 1, true);
        move(end, count, tap, 1, false);
      }
    }
  }

  int64_t joined_;
  int64_t groups_;
  int64_t inputs_;  // Channels per joined group.
  int64_t outputs_;
  bool lean_;
  bool gathers_ = true;
  std::vector<Part> parts_;
};

}  // namespace

KernelPointer make_direct_conv(const Site& site) { return std::make_unique<DirectConv>(site); }

}  // namespace pippin::cpu
