// Convolution with fewer multiplications; see winograd_cells.h and simd/winograd.h.

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/hash.h"
#include "cpu/conv.h"
#include "cpu/factories.h"
#include "cpu/machine.h"
#include "cpu/panels.h"
#include "cpu/simd/move.h"
#include "cpu/simd/winograd.h"
#include "cpu/winograd_cells.h"
#include "ops/rules.h"

namespace pippin::cpu {
namespace {

constexpr size_t kMaxTaps = size_t{kMaxCellTaps} * kMaxCellTaps;
constexpr int kMaxPositions = simd::kMaxWinogradSize * simd::kMaxWinogradSize;
constexpr int64_t kMaxTiles = 24;
constexpr int64_t kLineFloats = 16;

// An odd number of cache lines, so that the positions of a tile fall into different cache sets.
int64_t spread(int64_t floats) { return (ceil_div(floats, kLineFloats) | 1) * kLineFloats; }

std::string name_of(const Cells& down, const Cells& across) {
  const std::string name = fmt::format("Winograd F({}x{}, {}x{})", down.outputs(), across.outputs(),
                                       down.taps, across.taps);
  const int64_t rows = std::max(down.input, down.output);
  const int64_t columns = std::max(across.input, across.output);
  return rows * columns == 1 ? name : fmt::format("{} on {}x{} phases", name, rows, columns);
}

class WinogradConv final : public ConvKernel {
 public:
  WinogradConv(const Site& site, const Cells& down, const Cells& across)
      : ConvKernel(name_of(down, across), site),
        down_(down),
        across_(across),
        positions_(int64_t{down.size} * across.size),
        phases_(down.output * across.output),
        lanes_(simd::unit().lanes),
        run_(across.input * input_shape_[1]),
        depth_(down.input * run_),
        panels_(depth_ * positions_, phases_ * output_shape_[1]),
        tile_product_(depth_, phases_ * output_shape_[1]),
        row_floats_(round_up(depth_ - run_ + round_up(run_, lanes_), lanes_)) {
    traits_.align[1] = traits_.grain[1] = phases_ > 1 ? output_shape_[1] : panels_.width();
    for (const int axis : {0, 1}) {
      traits_.align[2 + axis] = cells(axis).output;
      traits_.grain[2 + axis] = cells(axis).period();
    }
    set_packed(panels_.bytes(),
               hash_of(phases_, panels_.width(), filter_tap(0, 0, 0, 0), filter_tap(1, 0, 0, 0)));

    // The transformed tiles stay in cache if they can, but with too few at a time the
    // multiplications would wait for the weights, and the sooner the wider the vectors are.
    const int64_t tile_bytes = positions_ * (row_floats_ + panels_.width()) * kFloatBytes;
    const int64_t fitting = private_cache_bytes() * 3 / 4 / tile_bytes;
    const bool half_fit = fitting >= kMaxTiles / 2 || site.economy != Economy::none;
    block_tiles_ = lanes_ <= 8 && fitting < kMaxTiles && half_fit ? kMaxTiles / 2 : kMaxTiles;
  }

  void pack(std::span<const ArrayView> inputs, std::byte* packed) const override {
    std::array<std::array<std::array<double, kMaxCellTaps>, simd::kMaxWinogradSize>, 2> lines{};
    for (const int axis : {0, 1}) {
      for (int i = 0; i < cells(axis).size * cells(axis).taps; ++i) {
        const auto [position, tap] = std::div(i, cells(axis).taps);
        lines[axis][position][tap] = cells(axis).filter_factor(position, tap);
      }
    }
    std::array<float, kMaxPositions * kMaxTaps> factors{};
    for (int64_t i = 0; i < positions_ * taps(); ++i) {
      const auto [position, tap] = std::div(i, taps());
      factors[i] = static_cast<float>(lines[0][position / across_.size][tap / across_.taps] *
                                      lines[1][position % across_.size][tap % across_.taps]);
    }
    panels_.pack(packed,
                 [&](const Panels::Panel& panel) { fill(inputs[0], factors.data(), panel); });
  }

  void run(const Call& call) const override {
    const Box& box = call.box;
    const Operands operands(call);
    Box region = box;
    for (const int axis : {2, 3})
      region =
          window_region(region, axis, op_.window[axis - 2], input_shape_[axis], op_.transposed);
    const int64_t rows = down_.tiles_in(box.size(2));
    const int64_t columns = across_.tiles_in(box.size(3));
    const Tile corner{box.begin[0], box.begin[2] / down_.output, box.begin[3] / across_.output};
    const int64_t total = tiles_in(box);
    const int64_t block = even_piece(total, block_tiles_);
    const Scratch scratch = scratch_of(block, call.scratch);

    std::array<Tile, kMaxTiles> tiles;
    for (int64_t first = 0; first < total; first += block) {
      const std::span some(tiles.data(), std::min(block, total - first));
      for (int64_t i = 0; i < std::ssize(some); ++i) {
        const auto [row, column] = std::div(first + i, columns);
        some[i] = {corner.picture + row / rows, corner.y + down_.start_of(row % rows),
                   corner.x + across_.start_of(column)};
        transform_input(operands.input, region, some[i], scratch, i);
      }
      for (int64_t column = box.begin[1]; column < box.end[1] * phases_;
           column += panels_.width()) {
        const int64_t count = std::min(panels_.width(), box.end[1] * phases_ - column);
        multiply(operands.weights + column * panels_.depth(), std::ssize(some),
                 round_up(count, lanes_), scratch);
        transform_outputs(operands, box, some, scratch, column, count);
      }
    }
  }

  double cycles(const Box& box) const override {
    const int64_t tiles = tiles_in(box);
    const int64_t block = even_piece(tiles, block_tiles_);
    const int64_t columns = round_up(box.size(1) * phases_, lanes_);
    const auto positions = static_cast<double>(positions_);
    const int64_t bytes = panels_.depth() * columns * kFloatBytes;
    const double products =
        overlapped(positions * tile_product_.work_cycles(block, columns),
                   bytes * 4 <= private_cache_bytes()
                       ? 0
                       : static_cast<double>(bytes) / kSharedCacheBytesPerCycle);

    // Measured: wider vectors and larger tiles take longer, for they outgrow the first cache.
    const double per_vector = positions * (1.2 + 0.25 * size()) * (lanes_ > 8 ? 1.3 : 1);
    const int64_t partial = output_shape_[1] % lanes_ != 0 ? 1 : 0;
    const int64_t vectors =
        down_.input * ceil_div(run_, lanes_) + phases_ * (ceil_div(box.size(1), lanes_) + partial);
    return static_cast<double>(tiles) *
           (products / static_cast<double>(block) + per_vector * static_cast<double>(vectors) + 60);
  }

  int64_t scratch_bytes(const Box& box) const override {
    return scratch_of(std::min(tiles_in(box), block_tiles_), nullptr).floats * kFloatBytes;
  }

 private:
  // Its first output cell.
  struct Tile {
    int64_t picture;
    int64_t y;
    int64_t x;
  };

  struct Scratch {
    float* inputs;  // By position, tile and channel.
    int64_t input_stride;
    float* sums;  // By position, tile and column of one panel.
    int64_t sum_stride;
    float* patch;  // A tile at the edge, with its zeros.
    int64_t floats;
  };

  const Cells& cells(int axis) const { return axis == 0 ? down_ : across_; }
  int size() const { return std::max(down_.size, across_.size); }
  int64_t taps() const { return int64_t{down_.taps} * across_.taps; }
  bool is_line() const { return positions_ == size(); }
  // The routines take a line as a row, also one that runs down.
  bool is_turned() const { return across_.size == 1; }

  int64_t tiles_in(const Box& box) const {
    return box.size(0) * down_.tiles_in(box.size(2)) * across_.tiles_in(box.size(3));
  }

  // The filter's tap that joins two pixels, given by their places in cells `tap` apart.
  int64_t filter_tap(int axis, int64_t tap, int64_t input, int64_t output) const {
    const ops::Window& window = op_.window[axis];
    return op_.transposed ? output + window.pad_begin - (cells(axis).origin + tap) * window.stride
                          : tap * cells(axis).input + input - output * window.stride;
  }

  Scratch scratch_of(int64_t tiles, std::byte* memory) const {
    const int64_t input_stride = spread(tiles * row_floats_);
    const int64_t sum_stride = spread(tiles * panels_.width() + lanes_);
    const int64_t sums = positions_ * input_stride;
    const int64_t patch = sums + positions_ * sum_stride;
    auto* base = reinterpret_cast<float*>(memory);
    const auto at = [&](int64_t offset) { return base != nullptr ? base + offset : nullptr; };
    return {base,       input_stride, at(sums),
            sum_stride, at(patch),    patch + positions_ * run_ + lanes_};
  }

  void fill(const ArrayView& weights, const float* factors, const Panels::Panel& panel) const {
    constexpr int64_t kMaxWidth = 64;
    const int64_t channels = input_shape_[1];
    const Shape& strides = weights.strides;
    for (int64_t phase = 0; phase < down_.input * across_.input; ++phase) {
      // For each tap and column, where its weight is for channel 0; -1 if it has none.
      std::array<int64_t, kMaxTaps * kMaxWidth> places;
      for (int64_t i = 0; i < taps() * panel.stride; ++i) {
        const auto [tap, column] = std::div(i, panel.stride);
        const auto [output, channel] = std::div(panel.first + column, output_shape_[1]);
        const int64_t y =
            filter_tap(0, tap / across_.taps, phase / across_.input, output / across_.output);
        const int64_t x =
            filter_tap(1, tap % across_.taps, phase % across_.input, output % across_.output);
        const bool inside = column < panel.columns && y >= 0 && y < weights.shape[2] && x >= 0 &&
                            x < weights.shape[3];
        places[i] = inside ? channel * strides[op_.transposed ? 1 : 0] + y * strides[2] + x : -1;
      }
      for (int64_t channel = 0; channel < channels; ++channel) {
        const float* source =
            static_cast<const float*>(weights.data) + channel * strides[op_.transposed ? 0 : 1];
        std::array<float, places.size()> filters;
        for (int64_t i = 0, count = taps() * panel.stride; i < count; ++i) {
          filters[i] = places[i] < 0 ? 0 : source[places[i]];
        }
        simd::multiply({.rows = positions_,
                        .depth = taps(),
                        .columns = panel.stride,
                        .a = factors,
                        .a_stride = taps(),
                        .b = filters.data(),
                        .b_stride = panel.stride,
                        .c = panel.data + (phase * channels + channel) * panel.stride,
                        .c_stride = depth_ * panel.stride});
      }
    }
  }

  // Each row of a cell is one run of channels. A run's last vector spills into the next run's
  // place, which is written after it. Only the `region` of the input may be read.
  void transform_input(const Pixels& input, const Box& region, const Tile& tile,
                       const Scratch& scratch, int64_t slot) const {
    const int64_t channels = input_shape_[1];
    const int64_t top = tile.y * down_.input + down_.origin;
    const int64_t left = tile.x * across_.input + across_.origin;
    const int64_t spill = ceil_div(round_up(run_, lanes_) - run_, channels);
    const bool touching = input.pixel_stride == channels;
    const bool in_place = (touching || (across_.input == 1 && spill == 0)) &&
                          top >= region.begin[2] && top + down_.span() <= region.end[2] &&
                          left >= region.begin[3] && left + across_.span() + spill <= region.end[3];
    const int64_t row_stride = in_place ? input.row_stride * down_.step() : across_.size * run_;
    const int64_t pixel_stride = in_place ? input.pixel_stride * across_.step() : run_;
    for (int64_t row = 0; row < down_.input; ++row) {
      if (!in_place) fill_patch(input, region, {tile.picture, top + row, left}, scratch.patch);
      simd::transform_input(
          {.size = size(),
           .is_line = is_line(),
           .channels = run_,
           .pixels = in_place ? input.at(tile.picture, top + row, left) : scratch.patch,
           .row_stride = row_stride,
           .pixel_stride = is_turned() ? row_stride : pixel_stride,
           .transformed = scratch.inputs + slot * row_floats_ + row * run_,
           .position_stride = scratch.input_stride});
    }
  }

  // Copies one row of each cell of a tile, from the pixel `corner` on.
  void fill_patch(const Pixels& input, const Box& region, const Tile& corner, float* patch) const {
    const int64_t channels = input_shape_[1];
    const int64_t width = across_.size * across_.input;
    const int64_t stride = input.pixel_stride * across_.gap;
    const auto pixels_before = [&](int64_t x) {
      return std::clamp<int64_t>(ceil_div(x - corner.x, across_.gap), 0, width);
    };
    const int64_t first = pixels_before(region.begin[3]);
    const int64_t last = std::max(first, pixels_before(region.end[3]));
    for (int i = 0; i < down_.size; ++i, patch += width * channels) {
      const int64_t y = corner.y + i * down_.step();
      const int64_t end = y >= region.begin[2] && y < region.end[2] ? last : first;
      std::fill(patch, patch + first * channels, 0.0F);
      std::fill(patch + end * channels, patch + width * channels, 0.0F);
      if (end == first) continue;
      const int64_t pieces = stride == channels ? 1 : end - first;
      simd::move({pieces, (end - first) / pieces * channels,
                  input.at(corner.picture, y, corner.x + first * across_.gap), stride, 1,
                  patch + first * channels, channels});
    }
  }

  // One panel, at every position.
  void multiply(const float* weights, int64_t tiles, int64_t columns,
                const Scratch& scratch) const {
    simd::multiply({.rows = tiles,
                    .depth = depth_,
                    .columns = columns,
                    .a = scratch.inputs,
                    .a_stride = row_floats_,
                    .b = weights,
                    .b_stride = columns,
                    .c = scratch.sums,
                    .c_stride = panels_.width(),
                    .upcoming = weights + depth_ * columns,
                    .upcoming_row_bytes = columns * kFloatBytes,
                    .batch = positions_,
                    .a_step = scratch.input_stride,
                    .b_step = depth_ * columns,
                    .c_step = scratch.sum_stride});
  }

  // The columns of a panel belong to one pixel of the output cell, or to several in turn.
  void transform_outputs(const Operands& operands, const Box& box, std::span<const Tile> tiles,
                         const Scratch& scratch, int64_t first_column, int64_t columns) const {
    const int64_t row_step = down_.output * down_.gap;
    const int64_t column_step = across_.output * across_.gap;
    const auto along_row = [&](const Pixels& pixels) {
      return is_turned() ? pixels.row_stride * row_step : pixels.pixel_stride * column_step;
    };
    simd::WinogradOutput out{.size = size(),
                             .is_line = is_line(),
                             .outputs = std::max(down_.outputs(), across_.outputs()),
                             .position_stride = scratch.sum_stride,
                             .row_stride = operands.output.row_stride * row_step,
                             .pixel_stride = along_row(operands.output),
                             .addend_row_stride = operands.addend.row_stride * row_step,
                             .addend_pixel_stride = along_row(operands.addend),
                             .activation = op_.activation};
    const auto cells_before = [](int64_t pixels, int64_t step, int64_t most) {
      return std::clamp<int64_t>(step == 1 ? pixels : ceil_div(pixels, step), 0, most);
    };
    for (int64_t done = 0; done < columns; done += out.channels) {
      const auto [phase, channel] = std::div(first_column + done, output_shape_[1]);
      const auto [row, column] = std::div(phase, across_.output);
      out.channels = std::min(columns - done, output_shape_[1] - channel);
      out.bias = operands.bias + channel;
      out.transformed = scratch.sums + done;
      for (const Tile& tile : tiles) {
        const int64_t y = tile.y * down_.output + row;
        const int64_t x = tile.x * across_.output + column;
        out.rows = cells_before(box.end[2] - y, row_step, down_.outputs());
        out.columns = cells_before(box.end[3] - x, column_step, across_.outputs());
        if (is_turned()) std::swap(out.rows, out.columns);
        out.pixels = operands.output.at(tile.picture, y, x, channel);
        out.addend = operands.adds ? operands.addend.at(tile.picture, y, x, channel) : nullptr;
        simd::transform_output(out);
        out.transformed += panels_.width();
      }
    }
  }

  Cells down_;
  Cells across_;
  int64_t positions_;
  int64_t phases_;  // The pixels of an output cell.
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
  if (site.economy >= Economy::plain) return nullptr;
  KernelPointer best;
  for (const auto& [down, across] :
       winograd_choices(*site.node.as<ops::Conv>(), site.output().shape[1]))
    best = better_of(std::move(best), std::make_unique<WinogradConv>(site, down, across), site);
  return best;
}

}  // namespace pippin::cpu
