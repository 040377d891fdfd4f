// Convolution with fewer multiplications. Squares of pixels are first taken as single pixels with
// more channels. That turns strided, transposed and large filters into small filters of stride 1,
// and gives layers of few channels enough to fill the vectors.

#include <cmath>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/hash.h"
#include "cpu/conv.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/panels.h"
#include "cpu/simd/move.h"
#include "cpu/simd/winograd.h"
#include "ops/rules.h"

namespace pippin::cpu {
namespace {

constexpr int kMaxTaps = 5;
constexpr int kMaxPositions = simd::kMaxWinogradSize * simd::kMaxWinogradSize;
constexpr int64_t kMaxTiles = 24;
constexpr int64_t kLineFloats = 16;

// How the pixels along an axis are grouped into cells, and the filter over those cells.
struct Cells {
  int64_t input = 1;  // Pixels per cell.
  int64_t output = 1;
  int taps = 0;
  int size = 0;  // Input cells per tile.
  // Between the cells of a tile. Dilated filters, on cells of one pixel, have interleaved tiles.
  int64_t gap = 1;

  int outputs() const { return size - taps + 1; }
  int64_t positions() const { return int64_t{size} * size; }
};

// What tap `tap` of a filter adds to the transformed filter at `position`.
double filter_factor(const Cells& cells, int position, int tap) {
  if (position == 0) return tap == 0 ? 1 / simd::winograd_polynomial(cells.size)[0] : 0;
  if (position == cells.size - 1) return tap == cells.taps - 1 ? 1 : 0;
  const int pair = (position - 1) / 2;
  const double point = simd::winograd_point(cells.size, pair) * (position % 2 == 1 ? 1 : -1);
  const std::array<double, 4> others = simd::winograd_polynomial(cells.size, pair);
  double scale = 0;
  for (int i = 3; i >= 0; --i) scale = (scale + others[i]) * point * point;
  return std::pow(point, tap) / (2 * scale);
}

// The first input pixel that output pixel 0, or its cell, reads.
int64_t origin_of(const ops::Window& window, bool transposed) {
  return transposed ? ceil_div(window.pad_begin - window.size + 1, window.stride)
                    : -window.pad_begin;
}

// The cells that a filter spans, when `block` outputs (or one stride, if transposed) form a cell.
int64_t taps_of(const ops::Window& window, bool transposed, int64_t block) {
  if (transposed) return ceil_div(window.pad_begin, window.stride) - origin_of(window, true) + 1;
  return ceil_div(window.size + (block - 1) * window.stride, window.stride * block);
}

// An odd number of cache lines, so that the positions of a tile fall into different cache sets.
int64_t spread(int64_t floats) { return (ceil_div(floats, kLineFloats) | 1) * kLineFloats; }

class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const Site& site, const Cells& cells)
      : ConvKernel(fmt::format("Winograd F({0}x{0}, {1}x{1})", cells.outputs(), cells.taps), site),
        cells_(cells),
        lanes_(simd::unit().lanes),
        run_(cells.input * input_shape_[1]),
        depth_(cells.input * run_),
        panels_(depth_ * cells.positions(), cells.output * cells.output * output_shape_[1]),
        tile_product_(depth_, cells.output * cells.output * output_shape_[1]),
        row_floats_(round_up(depth_ - run_ + round_up(run_, lanes_), lanes_)) {
    if (depth_ != input_shape_[1] || cells.output > 1) {
      traits_.name += fmt::format(" on {0}x{0} phases", std::max(cells.input, cells.output));
    }
    traits_.align[1] = traits_.grain[1] = cells.output > 1 ? output_shape_[1] : panels_.width();
    traits_.align[2] = traits_.align[3] = cells.output;
    traits_.grain[2] = traits_.grain[3] = tile_pixels();
    set_packed(panels_.bytes(), hash_of(cells.output, panels_.width(), filter_tap(0, 0, 0, 0),
                                        filter_tap(1, 0, 0, 0)));

    // The transformed tiles stay in cache if they can, but with too few at a time the
    // multiplications would wait for the weights, and the sooner the wider the vectors are.
    const int64_t tile_bytes = cells.positions() * (row_floats_ + panels_.width()) * kFloatBytes;
    const int64_t fitting = private_cache_bytes() * 3 / 4 / tile_bytes;
    const bool half_fit = fitting >= kMaxTiles / 2 || site.economy != Economy::none;
    block_tiles_ = lanes_ <= 8 && fitting < kMaxTiles && half_fit ? kMaxTiles / 2 : kMaxTiles;
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    const int64_t taps = int64_t{cells_.taps} * cells_.taps;
    std::array<float, size_t{kMaxPositions} * kMaxTaps * kMaxTaps> factors{};
    std::array<std::array<double, kMaxTaps>, simd::kMaxWinogradSize> line{};
    for (int i = 0; i < cells_.size * cells_.taps; ++i) {
      line[i / cells_.taps][i % cells_.taps] =
          filter_factor(cells_, i / cells_.taps, i % cells_.taps);
    }
    for (int i = 0; i < cells_.positions() * taps; ++i) {
      const auto [position, tap] = std::div(i, static_cast<int>(taps));
      factors[i] = static_cast<float>(line[position / cells_.size][tap / cells_.taps] *
                                      line[position % cells_.size][tap % cells_.taps]);
    }
    panels_.pack(packed,
                 [&](const Panels::Panel& panel) { fill(inputs[0], factors.data(), panel); });
  }

  void run(const Call& call) const override {
    const Grid grid = grid_of(call.box);
    const Operands operands(call);
    const int64_t block = even_piece(grid.tiles, block_tiles_);
    const Scratch scratch = scratch_of(block, call.scratch);
    const bool whole = cells_.output > 1;
    const int64_t first_column = whole ? 0 : call.box.begin[1];
    const int64_t last_column = call.box.end[1] * cells_.output * cells_.output;

    std::array<Tile, kMaxTiles> tiles;
    for (int64_t first = 0; first < grid.tiles; first += block) {
      const int64_t count = std::min(block, grid.tiles - first);
      for (int64_t i = 0; i < count; ++i) {
        tiles[i] = grid.tile(first + i);
        transform_input(operands.input, grid, tiles[i], scratch, i);
      }
      for (int64_t column = first_column; column < last_column; column += panels_.width()) {
        const int64_t columns = std::min(panels_.width(), last_column - column);
        const int64_t stride = round_up(columns, lanes_);
        const float* weights = operands.weights + column * panels_.depth();
        simd::multiply({.rows = count,
                        .depth = depth_,
                        .columns = stride,
                        .a = scratch.inputs,
                        .a_stride = row_floats_,
                        .b = weights,
                        .b_stride = stride,
                        .c = scratch.sums,
                        .c_stride = panels_.width(),
                        .upcoming = weights + depth_ * stride,
                        .upcoming_row_bytes = stride * kFloatBytes,
                        .batch = cells_.positions(),
                        .a_step = scratch.input_stride,
                        .b_step = depth_ * stride,
                        .c_step = scratch.sum_stride});
        transform_outputs(operands, call.box, std::span(tiles).first(count), scratch, column,
                          columns);
      }
    }
  }

  double cycles(const Box& box) const override {
    const int64_t tiles = box.size(0) * tiles_in(box.size(2)) * tiles_in(box.size(3));
    const int64_t block = even_piece(tiles, block_tiles_);
    const int64_t phases = cells_.output * cells_.output;
    const int64_t columns = box.size(1) * phases;
    const auto positions = static_cast<double>(cells_.positions());
    const int64_t bytes = panels_.depth() * round_up(columns, lanes_) * kFloatBytes;
    const double products =
        overlapped(positions * (tile_product_.work_cycles(block, round_up(columns, lanes_))),
                   bytes * 4 <= private_cache_bytes()
                       ? 0
                       : static_cast<double>(bytes) / kSharedCacheBytesPerCycle);

    // Measured: wider vectors and larger tiles take longer, for they outgrow the first cache.
    const double per_vector = positions * (1.2 + 0.25 * cells_.size) * (lanes_ > 8 ? 1.3 : 1);
    const int64_t partial = output_shape_[1] % lanes_ != 0 ? 1 : 0;
    const int64_t vectors =
        cells_.input * ceil_div(run_, lanes_) + phases * (ceil_div(box.size(1), lanes_) + partial);
    return static_cast<double>(tiles) *
           (products / static_cast<double>(block) + per_vector * static_cast<double>(vectors) + 60);
  }

  int64_t scratch_bytes(const Box& box) const override {
    const int64_t tiles = box.size(0) * tiles_in(box.size(2)) * tiles_in(box.size(3));
    return scratch_of(std::min(tiles, block_tiles_), nullptr).floats * kFloatBytes;
  }

 private:
  // Its first output cell.
  struct Tile {
    int64_t picture;
    int64_t y;
    int64_t x;
  };

  // The tiles that cover a box, and the input pixels that may be read for it.
  struct Grid {
    Tile first;
    int64_t step;
    int64_t gap;
    int64_t rows;
    int64_t columns;
    int64_t tiles;
    std::array<int64_t, 2> input_begin;
    std::array<int64_t, 2> input_end;

    Tile tile(int64_t index) const {
      const int64_t row = index / columns;
      const auto place = [&](int64_t i) {
        return gap == 1 ? i * step : i / gap * gap * step + i % gap;
      };
      return {first.picture + row / rows, first.y + place(row % rows),
              first.x + place(index % columns)};
    }
  };

  struct Scratch {
    float* inputs;  // By position, tile and channel.
    int64_t input_stride;
    float* sums;  // By position, tile and column of one panel.
    int64_t sum_stride;
    float* patch;  // A tile at the edge, with its zeros.
    int64_t floats;
  };

  int64_t tile_pixels() const { return cells_.outputs() * cells_.output * cells_.gap; }
  int64_t tiles_in(int64_t pixels) const {
    return pixels / tile_pixels() * cells_.gap + std::min(pixels % tile_pixels(), cells_.gap);
  }

  int64_t input_origin(int axis) const { return origin_of(op_.window[axis], op_.transposed); }

  // The filter's tap that joins two pixels, given by their places in cells `tap` apart.
  int64_t filter_tap(int axis, int64_t tap, int64_t input, int64_t output) const {
    const ops::Window& window = op_.window[axis];
    return op_.transposed ? output + window.pad_begin - (input_origin(axis) + tap) * window.stride
                          : tap * cells_.input + input - output * window.stride;
  }

  Grid grid_of(const Box& box) const {
    const auto first_cell = [&](int axis) { return box.begin[2 + axis] / cells_.output; };
    const auto tiles = [&](int axis) { return tiles_in(box.size(2 + axis)); };
    Box region = box;
    for (const int axis : {2, 3}) {
      region =
          window_region(region, axis, op_.window[axis - 2], input_shape_[axis], op_.transposed);
    }
    return {{box.begin[0], first_cell(0), first_cell(1)},
            cells_.outputs(),
            cells_.gap,
            tiles(0),
            tiles(1),
            box.size(0) * tiles(0) * tiles(1),
            {region.begin[2], region.begin[3]},
            {region.end[2], region.end[3]}};
  }

  Scratch scratch_of(int64_t tiles, std::byte* memory) const {
    const int64_t input_stride = spread(tiles * row_floats_);
    const int64_t sum_stride = spread(tiles * panels_.width() + lanes_);
    const int64_t sums = cells_.positions() * input_stride;
    const int64_t patch = sums + cells_.positions() * sum_stride;
    auto* base = reinterpret_cast<float*>(memory);
    const auto at = [&](int64_t offset) { return base != nullptr ? base + offset : nullptr; };
    return {base,       input_stride, at(sums),
            sum_stride, at(patch),    patch + cells_.positions() * run_ + lanes_};
  }

  void fill(const ArrayView& weights, const float* factors, const Panels::Panel& panel) const {
    constexpr int64_t kMaxWidth = 64;
    const int64_t taps = int64_t{cells_.taps} * cells_.taps;
    const int64_t channels = input_shape_[1];
    const Shape& strides = weights.strides;
    for (int64_t phase = 0; phase < cells_.input * cells_.input; ++phase) {
      // For each tap and column, where its weight is for channel 0; -1 if it has none.
      std::array<int64_t, size_t{kMaxTaps} * kMaxTaps * kMaxWidth> places;
      for (int64_t i = 0; i < taps * panel.stride; ++i) {
        const auto [tap, column] = std::div(i, panel.stride);
        const auto [output, channel] = std::div(panel.first + column, output_shape_[1]);
        const int64_t y =
            filter_tap(0, tap / cells_.taps, phase / cells_.input, output / cells_.output);
        const int64_t x =
            filter_tap(1, tap % cells_.taps, phase % cells_.input, output % cells_.output);
        const bool inside = column < panel.columns && y >= 0 && y < weights.shape[2] && x >= 0 &&
                            x < weights.shape[3];
        places[i] = inside ? channel * strides[op_.transposed ? 1 : 0] + y * strides[2] + x : -1;
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float* source =
            static_cast<const float*>(weights.data) + channel * strides[op_.transposed ? 0 : 1];
        std::array<float, places.size()> filters;
        for (int64_t i = 0; i < taps * panel.stride; ++i) {
          filters[i] = places[i] < 0 ? 0 : source[places[i]];
        }
        simd::multiply({.rows = cells_.positions(),
                        .depth = taps,
                        .columns = panel.stride,
                        .a = factors,
                        .a_stride = taps,
                        .b = filters.data(),
                        .b_stride = panel.stride,
                        .c = panel.data + (phase * channels + channel) * panel.stride,
                        .c_stride = depth_ * panel.stride});
      }
    }
  }

  // Each row of a cell is one run of channels. A run's last vector spills into the next run's
  // place, which is written after it.
  void transform_input(const Pixels& input, const Grid& grid, const Tile& tile,
                       const Scratch& scratch, int64_t slot) const {
    const int64_t channels = input_shape_[1];
    const int64_t step = cells_.input * cells_.gap;
    const int64_t span = (cells_.size - 1) * step + cells_.input;
    const int64_t top = tile.y * cells_.input + input_origin(0);
    const int64_t left = tile.x * cells_.input + input_origin(1);
    const int64_t spill = ceil_div(round_up(run_, lanes_) - run_, channels);
    const bool touching = input.pixel_stride == channels;
    const bool in_place = (touching || (cells_.input == 1 && spill == 0)) &&
                          top >= grid.input_begin[0] && top + span <= grid.input_end[0] &&
                          left >= grid.input_begin[1] && left + span + spill <= grid.input_end[1];
    for (int64_t row = 0; row < cells_.input; ++row) {
      if (!in_place) fill_patch(input, grid, {tile.picture, top + row, left}, scratch.patch);
      simd::transform_input(
          {.size = cells_.size,
           .channels = run_,
           .pixels = in_place ? input.at(tile.picture, top + row, left) : scratch.patch,
           .row_stride = in_place ? input.row_stride * step : cells_.size * run_,
           .pixel_stride = in_place ? input.pixel_stride * step : run_,
           .transformed = scratch.inputs + slot * row_floats_ + row * run_,
           .position_stride = scratch.input_stride});
    }
  }

  // Copies one row of each cell of a tile, from the pixel `corner` on.
  void fill_patch(const Pixels& input, const Grid& grid, const Tile& corner, float* patch) const {
    const int64_t channels = input_shape_[1];
    const int64_t span = cells_.size * cells_.input;
    const int64_t stride = input.pixel_stride * cells_.gap;
    const auto pixels_before = [&](int64_t x) {
      return std::clamp<int64_t>(ceil_div(x - corner.x, cells_.gap), 0, span);
    };
    const int64_t first = pixels_before(grid.input_begin[1]);
    const int64_t last = std::max(first, pixels_before(grid.input_end[1]));
    for (int i = 0; i < cells_.size; ++i, patch += span * channels) {
      const int64_t y = corner.y + i * cells_.input * cells_.gap;
      const int64_t end = y >= grid.input_begin[0] && y < grid.input_end[0] ? last : first;
      std::fill(patch, patch + first * channels, 0.0F);
      std::fill(patch + end * channels, patch + span * channels, 0.0F);
      if (end == first) continue;
      const int64_t pieces = stride == channels ? 1 : end - first;
      simd::move({pieces, (end - first) / pieces * channels,
                  input.at(corner.picture, y, corner.x + first * cells_.gap), stride, 1,
                  patch + first * channels, channels});
    }
  }

  // The columns of a panel belong to one pixel of the output cell, or to several in turn.
  void transform_outputs(const Operands& operands, const Box& box, std::span<const Tile> tiles,
                         const Scratch& scratch, int64_t first_column, int64_t columns) const {
    const int64_t side = cells_.output;
    const int64_t step = side * cells_.gap;
    simd::WinogradOutput out{.size = cells_.size,
                             .outputs = cells_.outputs(),
                             .position_stride = scratch.sum_stride,
                             .row_stride = operands.output.row_stride * step,
                             .pixel_stride = operands.output.pixel_stride * step,
                             .addend_row_stride = operands.addend.row_stride * step,
                             .addend_pixel_stride = operands.addend.pixel_stride * step,
                             .activation = op_.activation};
    const auto cells_before = [&](int64_t pixels) {
      return std::clamp<int64_t>(step == 1 ? pixels : ceil_div(pixels, step), 0, out.outputs);
    };
    for (int64_t done = 0; done < columns; done += out.channels) {
      const auto [phase, channel] = std::div(first_column + done, output_shape_[1]);
      const int64_t down = phase / side;
      const int64_t across = phase % side;
      out.channels = std::min(columns - done, output_shape_[1] - channel);
      out.bias = operands.bias + channel;
      out.transformed = scratch.sums + done;
      for (const Tile& tile : tiles) {
        const int64_t y = tile.y * side + down;
        const int64_t x = tile.x * side + across;
        out.rows = cells_before(box.end[2] - y);
        out.columns = cells_before(box.end[3] - x);
        out.pixels = operands.output.at(tile.picture, y, x, channel);
        out.addend = operands.adds ? operands.addend.at(tile.picture, y, x, channel) : nullptr;
        simd::transform_output(out);
        out.transformed += panels_.width();
      }
    }
  }

  Cells cells_;
  int64_t lanes_;
  int64_t run_;    // The channels of one row of an input cell.
  int64_t depth_;  // Those of a whole cell.
  Panels panels_;  // Each holds its matrices for all positions, one after the other.
  Panels tile_product_;
  int64_t row_floats_;
  int64_t block_tiles_;
};

}  // namespace

KernelPointer make_winograd_conv(const Site& site) {
  const auto& op = *site.node.as<ops::Conv>();
  const auto& [rows, columns] = op.window;
  if (site.economy >= Economy::plain || op.groups > 1 || rows.dilation != columns.dilation ||
      rows.stride != columns.stride || rows.stride > 4 ||
      (rows.dilation > 1 && (op.transposed || rows.stride > 1))) {
    return nullptr;
  }
  const int64_t filter = std::max(rows.size, columns.size);
  KernelPointer best;
  for (int64_t block = 1; block <= (op.transposed || rows.dilation > 1 ? 1 : 4); ++block) {
    Cells cells{op.transposed ? 1 : rows.stride * block, op.transposed ? rows.stride : block};
    const int64_t taps =
        std::max(taps_of(rows, op.transposed, block), taps_of(columns, op.transposed, block));
    if (taps < 2 || taps > kMaxTaps || (block > 1 && filter <= 3 && site.output().shape[1] > 8)) {
      continue;
    }
    cells.taps = static_cast<int>(taps);
    cells.gap = rows.dilation;
    for (cells.size = 4; cells.size <= simd::kMaxWinogradSize; cells.size += 2) {
      if (cells.outputs() < 2 || cells.outputs() > simd::kMaxWinogradOutputs) continue;
      best = better_of(std::move(best), std::make_unique<WinogradConv>(site, cells), site);
    }
  }
  return best;
}

}  // namespace pippin::cpu
