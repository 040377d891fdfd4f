#include "cpu/slide.h"

#include <numeric>
#include <utility>

#include "base/arithmetic.h"
#include "cpu/conv.h"
#include "cpu/simd/multiply.h"

namespace pippin::cpu {

void slide_lines(const Call& call, const std::array<ops::Window, 2>& window, simd::Slide& row,
                 FunctionRef<void(int64_t, int64_t, int64_t)> make) {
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

int64_t pixels_to_join(int64_t channels) {
  const int64_t lanes = simd::unit().lanes;
  return channels < lanes ? lanes / std::gcd(channels, lanes) : 1;
}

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

double slide_cycles(const Box& box, int64_t taps, bool joins) {
  const int64_t lanes = simd::unit().lanes;
  const bool narrow = box.size(1) < lanes;
  const int64_t line = narrow && joins ? ceil_div(box.size(1) * box.size(3), lanes) + 64
                                       : ceil_div(box.size(1), lanes) * round_up(box.size(3), 8);
  return static_cast<double>(box.size(0) * box.size(2) * line) *
         (2 + (narrow && !joins ? 2.5 : 0.7) * static_cast<double>(taps));
}

}  // namespace pippin::cpu
