#include "cpu/panels.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "cpu/machine.h"
#include "cpu/simd/bfloat16.h"
#include "cpu/simd/fixed_point.h"
#include "cpu/simd/move.h"

namespace pippin::cpu {
namespace {

using Form = PanelCoding::Form;

// A panel this deep stays in the first cache while the rows go by.
constexpr int64_t kBlockDepth = 320;

// Smaller weights stay in cache, where expanding them each time would only cost.
constexpr int64_t kLeastCodedWeights = 128 << 10;

// Below this depth or width, rounding the left side would take the time that it saves.
constexpr int64_t kLeastPairedSide = 16;

double panel_cycles(const simd::Unit& unit, int64_t rows, int64_t depth, int64_t vectors) {
  constexpr double kLatency = 4;
  constexpr double kTileOverhead = 14;
  const auto tiles = static_cast<double>(ceil_div(rows, unit.tile_rows(static_cast<int>(vectors))));
  const double tile_rows = static_cast<double>(rows) / tiles;
  const double sums = tile_rows * static_cast<double>(vectors);
  const double loads = tile_rows + static_cast<double>(vectors) + 1;
  const double step = std::max({kLatency, sums / 2, loads / 1.7});
  return tiles * (static_cast<double>(depth) * step + sums + kTileOverhead);
}

}  // namespace

int64_t even_piece(int64_t total, int64_t limit) {
  return total == 0 ? 1 : ceil_div(total, ceil_div(total, limit));
}

Panels::Panels(int64_t depth, int64_t columns)
    : unit_(simd::unit()),
      depth_(depth),
      columns_(columns),
      block_depth_(round_up(even_piece(depth, kBlockDepth), 16)),
      coding_(depth) {
  double best = HUGE_VAL;
  int64_t best_width = 0;
  for (int64_t vectors = 2; vectors <= unit_.max_vectors(); ++vectors) {
    width_ = vectors * unit_.lanes;
    // Of two widths that are about as fast, the one that leaves no narrow last panel.
    const double cost = work_cycles(24, columns) * (columns % width_ == 0 ? 1 : 1.02);
    if (cost < best * 1.001) {
      best = cost;
      best_width = width_;
    }
  }
  width_ = best_width;
}

bool Panels::keep_coded(const Site& site, int input, WeightOrder order) {
  const graph::Constant* weights = site.constant(input);
  if (weights == nullptr || !weights->coded() || site.economy == Economy::mapped ||
      (site.economy < Economy::compressed && depth_ * columns_ < kLeastCodedWeights) ||
      depth_ == 0) {
    return false;
  }
  const graph::Coding& coding = weights->coded()->coding;
  if (coding.kind == graph::Coding::Kind::floats && site.economy < Economy::compressed &&
      site.is_fast() && simd::multiplies_pairs()) {
    return false;
  }
  coding_ = PanelCoding::of(coding, depth_, columns_, order).value_or(coding_);
  if (site.is_fast() || site.input(0).dtype == DType::float16) digits_ = 1;
  return !coding_.is_plain();
}

void Panels::consider_rounding(const Site& site, bool packed) {
  if (!site.is_fast() || !coding_.is_plain()) return;
  in_pairs_ = std::min(depth_, columns_) >= kLeastPairedSide && simd::multiplies_pairs();
  // A filter meets many pixels, so only the weights of a plain product are worth expanding.
  const bool is_large = site.node.op->name() == "matmul" && depth_ * columns_ >= kLeastCodedWeights;
  if (packed && (in_pairs_ || is_large)) coding_ = PanelCoding(depth_, Form::bfloat16);
}

// A panel is filled with floats before it is rounded, which takes room after the last one.
int64_t Panels::bytes() const {
  const int64_t columns = round_up(columns_, unit_.lanes);
  return coding_.bytes(columns +
                       (coding_.form() == Form::bfloat16 ? std::min(width_, columns) : 0));
}

simd::CodedPanel Panels::panel(const std::byte* packed, int64_t column) const {
  return coding_.panel(packed + coding_.bytes(column),
                       round_up(std::min(width_, columns_ - column), unit_.lanes));
}

void Panels::pack(std::byte* packed, FunctionRef<void(const Panel&)> fill) const {
  for (int64_t first = 0; first < columns_; first += width_) {
    const int64_t columns = std::min(width_, columns_ - first);
    const Panel part{reinterpret_cast<float*>(packed + coding_.bytes(first)), first, columns,
                     round_up(columns, unit_.lanes)};
    std::fill_n(part.data, depth_ * part.stride, 0.0F);
    fill(part);
    simd::flush_subnormals(part.data, depth_ * part.stride);
    if (coding_.form() == Form::bfloat16) simd::pair_rows(part.data, depth_, part.stride);
  }
}

void Panels::pack_codes(std::span<const ArrayView> inputs, std::byte* packed) const {
  for (int64_t first = 0; first < columns_; first += width_) {
    const int64_t columns = std::min(width_, columns_ - first);
    coding_.pack(inputs[0], inputs[1], first, columns, round_up(columns, unit_.lanes),
                 packed + coding_.bytes(first));
  }
}

int64_t Panels::block_rows() const {
  return private_cache_bytes() * 5 / 8 / (block_depth_ * kFloatBytes);
}

// `locate` sets the right side of each part; it may use one panel's floats of the scratch.
template <class Locate>
void Panels::multiply_blocks(const simd::Product& whole, int64_t first, int64_t last,
                             float* scratch, const Locate& locate) const {
  const int64_t rows = even_piece(whole.rows, block_rows());
  simd::Product part = whole;
  part.pairs = in_pairs_;
  for (int64_t top = 0; top < whole.rows; top += rows) {
    part.rows = std::min(rows, whole.rows - top);
    int64_t done = 0;
    do {
      const int64_t depth = part.depth = std::min(block_depth_, depth_ - done);
      part.a = whole.a + top * whole.a_stride + done;
      if (in_pairs_) {
        float* pairs = scratch + block_depth_ * width_;
        simd::pair_columns(part.a, whole.a_stride, part.rows, depth, pairs);
        part.a = pairs;
        part.a_stride = part.depth = simd::pairs_in(depth);
      }
      part.activation = done + depth == depth_ ? whole.activation : ops::Activation{};
      for (int64_t column = first; column < last; column += width_) {
        part.columns = std::min(width_, last - column);
        part.c = whole.c + top * whole.c_stride + column;
        part.bias = done == 0 && whole.bias != nullptr ? whole.bias + column : nullptr;
        part.addend = done > 0 ? part.c : nullptr;
        part.addend_stride = done > 0 ? whole.c_stride : whole.addend_stride;
        if (done == 0 && whole.addend != nullptr) {
          part.addend = whole.addend + top * whole.addend_stride + column;
        }
        locate(part, done, depth, column);
        simd::multiply(part);
      }
      done += depth;
    } while (done < depth_);
  }
}

// One row reads each weight once. Each stream goes through its share of the panels.
void Panels::multiply_row(const simd::Product& whole, const std::byte* packed, int64_t first,
                          int64_t last, float* scratch) const {
  const bool linear = coding_.form() == Form::linear;
  auto* pieces = reinterpret_cast<simd::FixedPiece*>(scratch);
  if (linear) simd::to_fixed_point(panel(packed, first), whole.a, digits_, pieces);
  std::array<simd::CodedPanel, simd::kStreams> panels;
  std::array<simd::RowSums, simd::kStreams> sums;
  const auto multiply_every = [&](int64_t apart, int64_t begin, int64_t end) {
    size_t count = 0;
    for (int64_t column = begin; column < end; column += apart)
      panels[count++] = panel(packed, column);
    linear ? simd::multiply_fixed_row({panels.data(), count}, pieces, digits_, sums.data())
           : simd::multiply_row({panels.data(), count}, whole.a, sums.data());
    for (size_t i = 0; i < count; ++i, begin += apart)
      simd::finish_row(whole, begin, std::min(begin + width_, last), sums[i].data());
  };
  const int64_t full = (last - first) / width_;
  const int64_t share = ceil_div(full, simd::kStreams) * width_;
  const int64_t rest = first + full * width_;
  for (int64_t column = first; column < first + share; column += width_)
    multiply_every(share, column, rest);
  if (rest < last) multiply_every(width_, rest, last);
}

void Panels::multiply(const simd::Product& product, const std::byte* packed, int64_t first,
                      int64_t last, float* scratch) const {
  if (product.rows == 1) return multiply_row(product, packed, first, last, scratch);
  const int64_t panel_bytes = coding_.bytes(width_);
  const bool expands = !coding_.is_plain() && !in_pairs_;
  const auto locate = [&](simd::Product& part, int64_t done, int64_t depth, int64_t column) {
    const simd::CodedPanel own = panel(packed, column);
    const int64_t row_bytes = own.stride * own.bits / 8;
    const std::byte* rows = static_cast<const std::byte*>(own.codes) + done * row_bytes;
    part.upcoming = column + width_ < last
                        ? rows + panel_bytes
                        : packed + coding_.bytes(first) + (done + depth) * width_ * own.bits / 8;
    part.upcoming_row_bytes = in_pairs_ ? 2 * row_bytes : row_bytes;
    part.b_stride = own.stride;
    part.b = expands ? scratch : reinterpret_cast<const float*>(rows);
    if (expands) simd::expand(own, done, depth, scratch);
  };
  multiply_blocks(product, first, last, scratch, locate);
}

void Panels::multiply_unpacked(const simd::Product& product, int64_t b_column_stride, int64_t first,
                               int64_t last, float* scratch) const {
  if (product.rows == 1 && product.b_stride == 1) {
    simd::RowSums sums{};
    for (int64_t column = first; column < last; column += width_) {
      simd::dot_rows(product.a, depth_, product.b + column * b_column_stride, b_column_stride,
                     std::min(width_, last - column), sums.data());
      simd::finish_row(product, column, std::min(column + width_, last), sums.data());
    }
    return;
  }
  // The next matrix of a batch then follows this one, and is fetched a panel's worth at a time.
  const bool is_dense = b_column_stride == 1 && product.b_stride == columns_;
  // Rows far apart evict each other, which matters once they are read for several tiles.
  const bool in_place =
      !in_pairs_ && b_column_stride == 1 && (product.rows <= 16 || product.b_stride <= 64);
  const auto locate = [&](simd::Product& part, int64_t done, int64_t depth, int64_t column) {
    part.b = product.b + done * product.b_stride + column * b_column_stride;
    part.b_stride = product.b_stride;
    if (is_dense) {
      part.upcoming = product.b + (columns_ + column) * depth_ + done * part.columns;
      part.upcoming_row_bytes = part.columns * kFloatBytes * (in_pairs_ ? 2 : 1);
    }
    const int64_t stride = round_up(part.columns, unit_.lanes);
    if (in_place && stride == part.columns) return;
    if (stride != part.columns) std::fill_n(scratch, depth * stride, 0.0F);
    simd::move({depth, part.columns, part.b, part.b_stride, b_column_stride, scratch, stride});
    if (in_pairs_) simd::pair_rows(scratch, depth, stride);
    part.b = scratch;
    part.b_stride = stride;
  };
  multiply_blocks(product, first, last, scratch, locate);
}

int64_t Panels::scratch_bytes(int64_t rows, bool packed) const {
  if (packed && coding_.is_plain()) return 0;
  int64_t floats = block_depth_ * width_;
  if (in_pairs_) floats += std::min(rows, block_rows()) * block_depth_ / 2 + unit_.lanes;
  const int64_t pieces =
      coding_.form() == Form::linear ? simd::fixed_pieces(depth_, coding_.block_depth()) : 0;
  return round_up(std::max(floats * kFloatBytes, pieces * int64_t{sizeof(simd::FixedPiece)}),
                  kCacheLine);
}

double Panels::work_cycles(int64_t rows, int64_t columns) const {
  const int64_t whole = columns / width_;
  const int64_t rest = columns % width_;
  const int64_t steps = in_pairs_ ? simd::pairs_in(depth_) : depth_;
  double total =
      static_cast<double>(whole) * panel_cycles(unit_, rows, steps, width_ / unit_.lanes);
  if (rest > 0) total += panel_cycles(unit_, rows, steps, ceil_div(rest, unit_.lanes));
  if (in_pairs_) total += 2 * static_cast<double>(rows * ceil_div(depth_, unit_.lanes));
  if (rest % unit_.lanes != 0) total += 12 * static_cast<double>(rows);
  return total;
}

double Panels::cycles(int64_t rows, int64_t columns) const {
  const int64_t bytes = coding_.bytes(round_up(columns, unit_.lanes));
  const int64_t blocks = ceil_div(rows, block_rows());
  const int64_t reads = bytes * 4 <= private_cache_bytes() ? 0 : blocks;
  const auto vectors = static_cast<double>(depth_ * ceil_div(columns, unit_.lanes));
  const double expanding =
      coding_.is_plain() || in_pairs_ ? 0 : 1.2 * vectors * static_cast<double>(blocks);
  const double starting =
      this->bytes() < private_cache_bytes() / 2 ? 0 : 3000 + 2 * static_cast<double>(depth_);
  const double work = rows == 1 ? starting + vectors + 4 * static_cast<double>(columns)
                                : work_cycles(rows, columns) + expanding;
  return overlapped(work, static_cast<double>(reads * bytes) / kSharedCacheBytesPerCycle);
}

}  // namespace pippin::cpu
