#include "cpu/winograd_cells.h"

#include <cmath>

#include "base/arithmetic.h"
#include "cpu/simd/winograd.h"

namespace pippin::cpu {
namespace {

constexpr int64_t kMaxBlock = 4;

bool is_idle(const ops::Window& window) {
  return window.size == 1 && window.stride == 1 && window.pad_begin == 0 && window.pad_end == 0;
}

// `block` outputs, or one stride if transposed, form a cell.
Cells cells_of(const ops::Window& window, bool transposed, int64_t block) {
  Cells cells{.input = transposed ? 1 : window.stride * block,
              .output = transposed ? window.stride : block,
              .gap = window.dilation,
              .origin = transposed ? ceil_div(window.pad_begin - window.size + 1, window.stride)
                                   : -window.pad_begin};
  const int64_t taps = transposed
                           ? ceil_div(window.pad_begin, window.stride) - cells.origin + 1
                           : ceil_div(window.size + (block - 1) * window.stride, cells.input);
  cells.taps = static_cast<int>(std::min<int64_t>(taps, kMaxCellTaps + 1));
  return cells;
}

}  // namespace

double Cells::filter_factor(int position, int tap) const {
  if (position == size - 1) return tap == taps - 1 ? 1 : 0;
  if (position == 0) return tap == 0 ? 1 / simd::winograd_polynomial(size)[0] : 0;
  const int pair = (position - 1) / 2;
  const double point = simd::winograd_point(size, pair) * (position % 2 == 1 ? 1 : -1);
  const std::array<double, 4> others = simd::winograd_polynomial(size, pair);
  double scale = 0;
  for (int i = 3; i >= 0; --i) scale = (scale + others[i]) * point * point;
  return std::pow(point, tap) / (2 * scale);
}

std::vector<std::array<Cells, 2>> winograd_choices(const ops::Conv& op, int64_t channels) {
  // A tile is a line or a square.
  const ops::Window& first = op.window[is_idle(op.window[0]) ? 1 : 0];
  const ops::Window& second = op.window[is_idle(op.window[1]) ? 0 : 1];
  const bool is_line = &first == &second;
  if (op.groups > 1 || first.dilation != second.dilation || first.stride != second.stride ||
      first.stride > (is_line && op.transposed ? 4 * kMaxBlock : kMaxBlock) ||
      (first.dilation > 1 && (op.transposed || first.stride > 1))) {
    return {};
  }
  const bool joins = !op.transposed && first.dilation == 1 &&
                     (std::max(first.size, second.size) > 3 || channels <= 8);
  std::vector<std::array<Cells, 2>> choices;
  for (int64_t block = 1; block <= (joins ? kMaxBlock : 1); ++block) {
    const int taps = std::max(cells_of(first, op.transposed, block).taps,
                              cells_of(second, op.transposed, block).taps);
    for (int size = 4; size <= simd::kMaxWinogradSize; size += 2) {
      const int outputs = size - taps + 1;
      if (taps < 2 || taps > kMaxCellTaps || outputs < 2 || outputs > simd::kMaxWinogradOutputs)
        continue;
      std::array<Cells, 2>& cells = choices.emplace_back();
      for (const int axis : {0, 1}) {
        if (is_idle(op.window[axis])) continue;
        cells[axis] = cells_of(op.window[axis], op.transposed, block);
        cells[axis].taps = taps;
        cells[axis].size = size;
      }
    }
  }
  return choices;
}

}  // namespace pippin::cpu
