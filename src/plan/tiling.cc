#include "plan/tiling.h"

#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "plan/cost.h"

namespace pippin::plan {
namespace {

// Less work than this is done before a second thread has begun.
constexpr double kSmallCycles = 12000;
// More tiles than threads let a thread that was held up hand over some work.
constexpr int64_t kTilesPerThread = 4;
constexpr double kBalancingCost = 1.01;
// Dry runs visit every tile and band of a chain, so this bounds the time that planning takes.
constexpr int64_t kMaxPieces = 1 << 14;

// Tiles that are multiples of this also suit the links before the last, as far as that can be had.
Shape joint_grain(const Chain& chain, int threads) {
  const Shape& shape = chain.shape();
  Shape grain = chain.last().traits().grain;
  for (auto link = chain.links.rbegin() + 1; link != chain.links.rend(); ++link) {
    const Shape& sizes = link->output->shape;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const int own = axis + sizes.rank() - shape.rank();
      if (own < 0 || shape[axis] % sizes[own] != 0) continue;
      // What the last link's own source can't cut, each tile would make again.
      const bool is_source = link->readers.back().link + 1 == std::ssize(chain.links);
      if (is_source && sizes == shape && link->traits().align[own] >= sizes[own])
        grain[axis] = shape[axis];
      if (link->traits().grain[own] >= sizes[own]) continue;
      const int64_t joint =
          std::lcm(grain[axis], link->traits().grain[own] * shape[axis] / sizes[own]);
      if (link->traits().grain[own] > 1 && joint * threads <= shape[axis]) grain[axis] = joint;
    }
  }
  return grain;
}

class Search {
 public:
  Search(const Dataflow& flow, Chain& chain, const Limits& limits)
      : flow_(flow),
        chain_(chain),
        limits_(limits),
        shape_(chain.shape()),
        grain_(joint_grain(chain, limits.threads)) {
    const Tensor& output = *chain.last().output;
    for (const int64_t axis : output.order) {
      if (grain_[static_cast<int>(axis)] < shape_[static_cast<int>(axis)])
        axes_.push_back(static_cast<int>(axis));
    }
    const auto is_large_input = [&](int id) {
      return flow.tensors[id].home == Tensor::Home::arena &&
             flow.tensors[id].bytes() * 4 >= limits.overwriting_bytes;
    };
    in_waves_ = !axes_.empty() && output.home == Tensor::Home::arena && !chain.last().windowed &&
                chain.last().job->outputs.size() == 1 &&
                output.bytes() * 4 >= limits.overwriting_bytes &&
                std::ranges::any_of(chain.reads, [&](int id) {
                  return is_large_input(id) && std::max(output.bytes(), flow.tensors[id].bytes()) >=
                                                   limits.overwriting_bytes;
                });
  }

  void run() {
    const int first_axis = axes_.empty() ? 0 : axes_.front();
    set_axes(chain_, first_axis);
    consider({shape_, first_axis, std::max<int64_t>(shape_[first_axis], 1)});
    const bool is_small =
        best_cost_.cycles < kSmallCycles && best_cost_.workspace_bytes <= limits_.workspace_bytes;
    if (in_waves_ && !is_small) best_score_ = HUGE_VAL;
    for (size_t place = 0; !is_small && place < std::min<size_t>(axes_.size(), 3); ++place)
      try_axis(place);
    set_axes(chain_, best_.axis);
    if (!is_small) balance();
    apply(best_);
    chain_.cycles = best_cost_.cycles;
    chain_.workspace_bytes = best_cost_.workspace_bytes;
  }

 private:
  int64_t piece(int axis, int64_t parts) const {
    return round_up(ceil_div(shape_[axis], parts), grain_[axis]);
  }

  void apply(const Tiling& tiling) {
    chain_.tiling = tiling;
    chain_.tiling.threads = static_cast<int>(std::min<int64_t>(limits_.threads, chain_.tiles()));
    if (in_waves_)
      chain_.tiling.wave = round_up(ceil_div(chain_.tiles(), limits_.waves), limits_.threads);
    set_chunks(chain_, tiling.band);
  }

  // The time, made worse for any workspace past the limit. A little for the rest breaks ties.
  double consider(const Tiling& tiling, double allowance = 1) {
    apply(tiling);
    if ((chain_.links.size() > 1 || in_waves_) &&
        std::max(chain_.tiles(), shape_[tiling.axis] / tiling.band) > kMaxPieces) {
      return HUGE_VAL;
    }
    const Cost cost = estimate(flow_, chain_);
    const double use =
        static_cast<double>(cost.workspace_bytes) / static_cast<double>(limits_.workspace_bytes);
    const double score = cost.cycles * (use > 1 ? 100 * use * use : 1 + 0.01 * use);
    if (score < best_score_ * allowance) {
      best_score_ = std::min(score, best_score_);
      best_ = tiling;
      best_cost_ = cost;
    }
    return score;
  }

  double try_bands(Tiling tiling) {
    const int64_t rows = std::min(tiling.tile[tiling.axis], shape_[tiling.axis]);
    const int64_t grain = chain_.last().traits().grain[tiling.axis];
    tiling.band = round_up(rows, grain);
    double best = consider(tiling);
    if (chain_.links.size() == 1 && chain_.moments == kNone) return best;
    double previous = HUGE_VAL;
    const int64_t step = rows > 64 * grain_[tiling.axis] ? 4 : 2;
    for (tiling.band = grain_[tiling.axis]; tiling.band < rows; tiling.band *= step) {
      const double score = consider(tiling);
      best = std::min(best, score);
      if (score > previous) break;
      previous = score;
    }
    return best;
  }

  // The sweep's axis is cut just enough to give each thread, in each wave, a tile.
  double try_split(Tiling tiling, int64_t outer_tiles, int64_t inner_tiles) {
    const int64_t threads = limits_.threads;
    const int64_t others = outer_tiles * inner_tiles;
    int64_t parts = others >= 8 * threads ? 1 : threads / std::gcd(others, threads);
    if (in_waves_) parts = ceil_div(limits_.waves * ceil_div(threads, inner_tiles), outer_tiles);
    tiling.tile[tiling.axis] = piece(tiling.axis, parts);
    return try_bands(tiling);
  }

  // Axes outside the sweep's are cut into single grains; one inside it may be cut too.
  void try_axis(size_t place) {
    Tiling tiling{shape_, axes_[place]};
    set_axes(chain_, tiling.axis);
    int64_t outer_tiles = 1;
    for (const int axis : std::span(axes_).first(place)) {
      tiling.tile[axis] = grain_[axis];
      outer_tiles *= ceil_div(shape_[axis], grain_[axis]);
    }
    const double unsplit = try_split(tiling, outer_tiles, 1);
    for (const int axis : std::span(axes_).subspan(place + 1)) {
      double previous = unsplit;
      Tiling split = tiling;
      for (int64_t parts = 2; split.tile[axis] > grain_[axis]; parts = next_parts(parts)) {
        split.tile[axis] = piece(axis, parts);
        const double score =
            try_split(split, outer_tiles, ceil_div(shape_[axis], split.tile[axis]));
        if (score > previous * 1.01 && parts >= limits_.threads) break;
        previous = score;
      }
    }
  }

  int64_t next_parts(int64_t parts) const {
    return parts < limits_.threads ? std::min<int64_t>(2 * parts, limits_.threads) : 2 * parts;
  }

  void balance() {
    for (Tiling tiling = best_; limits_.threads > 1 && !in_waves_ && !axes_.empty();) {
      apply(tiling);
      if (chain_.tiles() >= kTilesPerThread * limits_.threads ||
          tiling.tile[tiling.axis] <= grain_[tiling.axis]) {
        return;
      }
      int64_t& rows = tiling.tile[tiling.axis];
      rows = piece(tiling.axis, 2 * ceil_div(shape_[tiling.axis], rows));
      tiling.band = std::min(tiling.band, rows);
      if (consider(tiling, kBalancingCost) >= best_score_ * kBalancingCost ||
          rows == grain_[tiling.axis])
        return;
      if (++halvings_ > 3) return;
    }
  }

  const Dataflow& flow_;
  Chain& chain_;
  const Limits& limits_;
  Shape shape_;
  Shape grain_;
  std::vector<int> axes_;  // Those that can be cut, from the outermost in memory.
  bool in_waves_ = false;
  int halvings_ = 0;
  Tiling best_;
  Cost best_cost_;
  double best_score_ = HUGE_VAL;
};

}  // namespace

void choose_tiling(const Dataflow& flow, Chain& chain, const Limits& limits) {
  Search(flow, chain, limits).run();
  chain.sized = false;
}

}  // namespace pippin::plan
