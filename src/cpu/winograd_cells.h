#pragma once

#include <array>
#include <vector>

#include "ops/conv.h"

// Before Winograd's method, neighbouring pixels are taken as single cells with more channels. That
// turns strided, transposed and large filters into small filters of stride 1, and gives layers of
// few channels enough to fill the vectors.
namespace pippin::cpu {

inline constexpr int kMaxCellTaps = 5;

/// How the pixels along an axis are grouped into cells, and the filter over those cells. As it is
/// made, it stands for an axis on which the filter has one tap.
struct Cells {
  int64_t input = 1;  ///< Pixels per cell.
  int64_t output = 1;
  int taps = 1;
  int size = 1;  ///< Input cells per tile.
  /// Between the cells of a tile. Dilated filters, on cells of one pixel, have interleaved tiles.
  int64_t gap = 1;
  int64_t origin = 0;  ///< The first input pixel that output cell 0 reads.

  int outputs() const { return size - taps + 1; }

  /// The output pixels after which the tiles repeat, and the tiles that cover some pixels.
  int64_t period() const { return outputs() * output * gap; }
  int64_t tiles_in(int64_t pixels) const {
    return pixels / period() * gap + std::min(pixels % period(), gap);
  }
  /// The first output cell of a tile.
  int64_t start_of(int64_t tile) const {
    return gap == 1 ? tile * outputs() : tile / gap * gap * outputs() + tile % gap;
  }

  /// In input pixels: between the cells of a tile, and over all of it.
  int64_t step() const { return input * gap; }
  int64_t span() const { return (size - 1) * step() + input; }

  /// What a tap adds to the transformed filter at a position.
  double filter_factor(int position, int tap) const;
};

/// For the rows and the columns: each way to run a convolution that has this many output channels.
std::vector<std::array<Cells, 2>> winograd_choices(const ops::Conv& op, int64_t channels);

}  // namespace pippin::cpu
