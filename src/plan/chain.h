#pragma once

#include "cpu/moments.h"
#include "plan/dataflow.h"

namespace pippin::plan {

inline constexpr int kMaxLinks = 64;

/// A job in a chain. Unless it is the last, it makes its output a few rows at a time, in a window.
struct Link {
  struct Reader {
    int link;
    int input;
  };

  const Job* job = nullptr;
  const Tensor* output = nullptr;
  bool windowed = true;
  std::vector<int> sources;  ///< Per input: the link that makes it, or `kNone` if it is whole.
  std::vector<Reader> readers;

  int axis = 0;       ///< The window moves along this axis of the output.
  bool moves = true;  ///< Else every band needs all of it.
  int64_t chunk = 1;  ///< The most rows that one call makes.

  // Set by `size_windows`.
  Shape window;
  Shape window_strides;
  int64_t window_offset = 0;  ///< In a thread's workspace.

  const cpu::Traits& traits() const { return job->kernel->traits(); }
};

/// How the last output of a chain is cut. Threads take tiles, and sweep each in bands.
struct Tiling {
  Shape tile;
  int axis = 0;
  int64_t band = 1;
  int64_t wave = 0;  ///< Tiles that run together if the output overwrites an input.
  int threads = 1;
};

/// One step of a plan: a job, and the jobs before it whose outputs are never whole in memory.
struct Chain {
  std::vector<Link> links;  ///< Each comes after those that it reads.
  int moments = kNone;      ///< The link whose output's statistics are gathered.
  std::vector<int> reads;   ///< The whole tensors, weights aside.
  std::vector<int> writes;

  Tiling tiling;
  double cycles = 0;
  int64_t workspace_bytes = 0;  ///< Per thread. An estimate until `size_windows`.

  // Set by `size_windows`.
  bool sized = false;
  int64_t scratch_offset = 0;
  bool tiles_share_nothing = true;  ///< No element that the last link reads is made twice.

  const Link& last() const { return links.back(); }
  const Shape& shape() const { return last().output->shape; }
  int64_t tiles() const;
  /// Tiles are numbered in the order of the output's memory.
  Box tile(int64_t index) const;
  cpu::Moments statistics() const { return {shape(), tiling.tile, tiles()}; }
};

/// The chain that ends in a job, given which tensors are stored whole. Null if it is too long.
std::optional<Chain> make_chain(const Dataflow& flow, int job, const std::vector<bool>& stored);

/// Sets each link's axis for a sweep of the last output along `axis`.
void set_axes(Chain& chain, int axis);
/// Sets each link's chunk for bands of this many rows.
void set_chunks(Chain& chain, int64_t band);

/// Sets the windows and the workspace, by a dry run of the tiles.
void size_windows(Chain& chain);

/// How far, in bytes, a chain's output must begin before an input to overwrite it with waves that
/// go forwards, and after it with waves that go backwards.
struct Lead {
  int64_t forwards = 0;
  int64_t backwards = 0;
};
Lead lead_over(const Dataflow& flow, const Chain& chain, int input);

}  // namespace pippin::plan
