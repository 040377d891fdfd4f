#pragma once

#include "base/arithmetic.h"
#include "gpu/codegen/copies.h"
#include "gpu/kernels/generator.h"
#include "ops/window.h"

// Convolutions and matrix products are one kernel. A group of threads makes a tile of pixels and
// columns, taking the depth a stage at a time. For each stage it brings the patch of the left
// operand under the tile into shared memory once, and every tap of the window reads that patch at
// another offset. Shared memory is counted in granules, which are 16 bytes of depth.
namespace pippin::gpu {

/// An element that exists only where `inside` holds; the point is valid either way.
struct Located {
  Point point;
  Condition inside;
};

/// result[batch, y, x, column] = the sum over taps and k of
/// left[batch, y * stride + tap * dilation, likewise x, k] * right[batch, tap, k, column].
struct Product {
  int64_t batches = 1;
  int64_t height = 1;
  int64_t width = 1;
  int64_t depth = 1;
  int64_t columns = 1;
  std::array<ops::Window, 2> window;  ///< Padding is the business of `left_at`.
  bool halves = false;

  /// Takes (batch, y, x, k), of which y and x may lie past the operand's ends.
  std::function<Located(const Point&)> left_at;
  /// Takes (batch, y, x, column).
  std::function<Located(const Point&)> result_at;
  /// For a right operand that is not constant, which has one tap. Takes (batch, k, column).
  std::function<Point(const Point&)> right_at;
  /// Whether neighbours in an operand's memory differ in k.
  bool left_along_depth = true;
  bool right_along_depth = true;
  /// The right operand's granules lie across its columns, and tensor cores transpose them.
  bool right_across = false;

  /// A constant right operand, which is packed when the model loads.
  struct Weights {
    int64_t sets = 1;
    std::function<Index(const Index& batch)> set_of;
    /// An element's flat index is the sum of these two; the first is negative for a zero.
    std::function<int64_t(int64_t set, int64_t row, int64_t tap, int64_t column)> offset;
    std::function<int64_t(int64_t k)> depth_offset;
    int64_t pixels = 1;  ///< If more, the depth is one granule that holds this many taps.
    std::string recipe;  ///< Tells apart the ways of reading one constant.
  };
  std::optional<Weights> weights;

  /// If not zero, each batch is a picture, and column c lies in its channel c % channels.
  int64_t channels = 0;

  DType element() const { return halves ? DType::float16 : DType::float32; }
  int64_t granule() const { return halves ? 8 : 4; }
};

/// With `joins_rows`, the leading axes of a product with a single matrix become more rows.
Product matrix_product(const Generator& generator, const Node& node, bool joins_rows);

/// Where an operand can be copied from as it is, if these elements are one aligned granule.
std::optional<Generator::Place> plain_granule(const Generator& generator, const Product& product,
                                              ValueId operand,
                                              const std::vector<Located>& elements);

/// Rows of granules in shared memory, cut into planes of `width` granules. Within each 128 bytes
/// the granules are permuted as tensor cores expect, so that the banks serve 8 rows at once. Wide
/// rows matter to the copies: what is scattered in shared memory is fetched 16 bytes at a time.
struct Sheet {
  int64_t width = 1;
  int64_t plane_pitch = 0;

  /// Before the permutation.
  template <class T>
  T at(const T& row, const T& granule) const {
    return granule / width * plane_pitch + row * width + granule % width;
  }
  std::string permuted(const Index& index) const {
    return fmt::format("PERMUTED({}, {})", index.text(), width - 1);
  }
};

/// How a product is cut. A warpgroup is 128 threads, and a block is 64 pixels: 8 by 8, or in a row.
struct Tiling {
  struct Choice {
    int64_t warpgroups = 1;
    int64_t blocks = 1;         ///< Per warpgroup.
    int64_t blocks_across = 1;  ///< In the tile.
    int64_t columns = 8;
    int64_t granules = 2;  ///< Per tap and stage; a power of two.
    int64_t slots = 2;     ///< Stages in shared memory at once.
    int64_t splits = 1;    ///< The groups of a cluster, which share out the depth of one tile.
    int64_t lag = 0;       ///< The stages whose multiplication goes on while the next begins.
  };
  Tiling(const Product& product, const Choice& choice);

  Choice choice;
  int threads;
  int64_t block_height, block_width;
  int64_t height, width;                            ///< Of a tile.
  int64_t tiles_down, tiles_across, tiles_columns;  ///< Of a batch.
  int64_t stages;                                   ///< Of one group.
  int64_t run;  ///< A thread's columns come in runs of this many neighbours.

  // The rows of a stage's left operand are pixels, as (y, phase of the stride, x).
  int64_t patch_height, patch_width;
  int64_t phase_pitch, row_pitch;
  int64_t octet_pitch;  ///< In granules, between a block's sets of 8 pixels.
  Sheet left;
  // The rows of the right one are column positions, and it has a granule for each step: a granule
  // of one tap. If it lies across, its rows are its depth instead.
  int64_t steps;  ///< Even: a last, odd one is repeated against zeros.
  Sheet right;
  int64_t left_size, slot_size;

  int resident = 1;
  double seconds = 0;

  /// With a slot for each stage, all are loaded at once. Else one slot is always being refilled.
  int64_t stages_ahead() const {
    return stages > choice.slots ? choice.slots - 1 - choice.lag : stages;
  }
  int64_t all_stages() const { return stages * choice.splits; }
  int64_t groups(const Product& product) const {
    return product.batches * tiles_down * tiles_across * tiles_columns * choice.splits;
  }
  /// A thread's sums go to the groups of its cluster in turn, in parcels of two runs.
  int64_t parcels() const { return choice.blocks * choice.columns / (4 * run); }
  /// The granules in which a group gets its parcels from the others.
  int64_t inbox_size() const {
    return ceil_div(parcels(), choice.splits) * (choice.splits - 1) * run / 2 * threads;
  }
  /// Which of the tile's columns is a thread's `index`-th; `quarter` is its number modulo 4.
  template <class T>
  T column_of(const T& quarter, int64_t index) const {
    return quarter * run + (index / run * 4 * run + index % run);
  }
  /// Where in a step a column lies. Tensor cores give each thread pairs of positions 8 apart.
  template <class T>
  T position_of(const T& column) const {
    return column / (4 * run) * (4 * run) + column % run / 2 * 8 + column / run % 4 * 2 +
           column % 2;
  }
};

/// Up to this many loads per thread are written out, and their addresses worked out once.
inline constexpr int64_t kUnrolledTurns = 16;

struct TapStep {
  int64_t offset;  ///< In the patch.
  int64_t row, tap, granule;
};
/// In the order of their offsets, without the repeated one.
std::vector<TapStep> steps_of(const Product& product, const Tiling& tiling);

/// The tilings that fit the device, each with its estimate.
std::vector<Tiling> tilings_of(const Generator& generator, const Group& group,
                               const Product& product);

/// Whether the product should also sum its results and their squares, for a node of moments.
bool gathers_moments(const Generator& generator, const Group& group, const Product& product);
int64_t shared_bytes_of(const Tiling& tiling, bool with_moments);

/// The only part written per chip. Each of a warpgroup's blocks has an array of sums, in which
/// element 4j + 2h + e of thread t is pixel 16 (t / 32) + 8h + t % 32 / 4 at the column position
/// 8j + 2 (t % 4) + e.
struct Multiplication {
  std::vector<std::string> sums;
  std::vector<Index> blocks;  ///< Where the first pixel of each lies in shared memory.
  Index right;
};
/// Starts adding a stage's products to the sums.
void multiply(Code& code, const Product& product, const Tiling& tiling, const Multiplication& work);
/// Waits for all but the last `lag` stages.
void await_multiplication(Code& code, const Product& product, const Multiplication& work,
                          int64_t lag = 0);
/// About how many clocks a multiprocessor takes for two steps of one block.
double multiplication_clocks(const Target& target, const Product& product, const Tiling& tiling);

Array packed_weights(Generator& generator, const graph::Constant& constant, const Product& product,
                     const Tiling& tiling);

Kernel generate_product(Generator& generator, const Group& group, const Product& product,
                        const Tiling& tiling);

}  // namespace pippin::gpu
