#include "plan/cost.h"

#include "base/arithmetic.h"
#include "cpu/machine.h"
#include "plan/sweep.h"

namespace pippin::plan {
namespace {

constexpr double kCallCycles = 350;
constexpr double kBarrierCycles = 4000;
// Kernels prefetch, or are slow enough for the processor to: about this much of a wait remains.
constexpr double kExposedShare = 0.6;

double real(int64_t count) { return static_cast<double>(count); }

// The time per byte of going through data of this size again and again.
double cycles_per_byte(int64_t bytes, int threads) {
  const double past_private = std::max(0.0, 1 - real(cpu::private_cache_bytes()) / real(bytes + 1));
  const double past_shared =
      std::max(0.0, 1 - real(cpu::shared_cache_bytes()) / real(2 * bytes * threads + 1));
  return (past_private - std::min(past_private, past_shared)) / cpu::kSharedCacheBytesPerCycle +
         past_shared / cpu::kMemoryBytesPerCycle;
}

// A whole tensor is written in one step and read in another, often by another core. Each run of
// neighbouring elements begins with a miss that no prefetcher saw coming. The elements are
// taken in pieces like `box`.
double whole_tensor_cycles(const Tensor& tensor, int64_t elements, const Box& box,
                           const Shape& strides) {
  constexpr int64_t kRunStartBytes = 192;
  int64_t run = 1;
  for (int round = 0; round < box.rank(); ++round) {
    const int64_t before = run;
    for (int axis = 0; axis < box.rank(); ++axis) run *= strides[axis] == run ? box.size(axis) : 1;
    if (run == before) break;
  }
  const auto size = static_cast<int64_t>(size_of(tensor.dtype));
  const double per_byte =
      std::max(cycles_per_byte(tensor.bytes(), 1), 0.5 / cpu::kSharedCacheBytesPerCycle);
  return run == 0 ? 0 : real(elements * size + elements / run * kRunStartBytes) * per_byte;
}

// A piece from the middle of what a link makes for a tile.
Box middle_piece(const Link& link, const Box& total) {
  if (total.rank() == 0 || total.size(link.axis) <= link.chunk) return total;
  const int64_t first =
      total.begin[link.axis] + total.size(link.axis) / link.chunk / 2 * link.chunk;
  return total.with(link.axis, first, first + link.chunk);
}

int64_t window_rows(const Chain& chain, const Sweep& sweep, int index) {
  const Link& link = chain.links[index];
  int64_t rows = link.chunk;
  int64_t narrowest = INT64_MAX;
  for (const auto [number, input] : link.readers) {
    const Link& reader = chain.links[number];
    const Sweep::Place& place = sweep.place(number);
    if (!place.needed) continue;
    if (const std::optional<Box> part =
            sweep.need(reader, input, middle_piece(reader, place.total))) {
      const int64_t grain = link.traits().grain[link.axis];
      rows = std::max(rows, part->size(link.axis) + (reader.chunk % grain == 0 ? 0 : grain - 1));
    }
    if (const std::optional<Box> all = sweep.need(reader, input, place.total)) {
      narrowest = std::min(narrowest, all->size(link.axis));
    }
  }
  // A skip connection holds its rows until the longer path has caught up.
  const int64_t total = sweep.place(index).total.size(link.axis);
  if (link.readers.size() > 1) rows += link.chunk + std::max<int64_t>(total - narrowest, 0) / 2;
  return std::min(rows, total);
}

double kernel_cycles(const Link& link, const Box& total) {
  const cpu::Kernel& kernel = *link.job->kernel;
  const double share = link.job->usually_skipped ? 0.1 : 1;
  const Box piece = middle_piece(link, total);
  if (piece == total) return share * kernel.cycles(total) + kCallCycles;
  const int64_t rows = total.size(link.axis);
  double cycles = real(rows / link.chunk) * (share * kernel.cycles(piece) + kCallCycles);
  if (const int64_t rest = rows % link.chunk; rest > 0) {
    cycles += share * kernel.cycles(total.with(link.axis, 0, rest)) + kCallCycles;
  }
  return cycles;
}

Box middle_tile(const Chain& chain) {
  Box tile = Box::whole(chain.shape());
  for (int axis = 0; axis < tile.rank(); ++axis) {
    const int64_t size = std::min(chain.tiling.tile[axis], tile.end[axis]);
    const int64_t first = (ceil_div(tile.end[axis], size) - 1) / 2 * size;
    tile = tile.with(axis, first, first + size);
  }
  return tile;
}

}  // namespace

Cost estimate(const Dataflow& flow, const Chain& chain) {
  std::vector<Sweep::Place> places(chain.links.size());
  const Sweep sweep(chain, middle_tile(chain), places);
  double work = 0;
  double traffic = 0;
  int64_t windows = 0;
  int64_t scratch = 0;
  int64_t through_windows = 0;
  int64_t weights = 0;
  int64_t cached_weights = 0;
  for (int index = 0; index < std::ssize(places); ++index) {
    const Link& link = chain.links[index];
    const Job& job = *link.job;
    const Box& total = places[index].total;
    if (!places[index].needed) continue;
    work += kernel_cycles(link, total);
    const Box piece = middle_piece(link, total);
    scratch = std::max(scratch, job.kernel->scratch_bytes(piece));
    if (link.windowed) {
      const int64_t bytes = total.elements() * graph::kHeldBytes;
      windows += bytes / total.size(link.axis) * window_rows(chain, sweep, index);
      through_windows += job.usually_skipped ? 0 : 2 * bytes;
    } else {
      traffic +=
          1.5 * whole_tensor_cycles(*link.output, total.elements(), piece, link.output->strides);
    }
    for (int input = 0; input < std::ssize(job.inputs); ++input) {
      const int tensor = job.inputs[input].tensor();
      if (tensor == kNone || link.sources[input] != kNone) continue;
      traffic += whole_tensor_cycles(flow.tensors[tensor], job.region(input, total).elements(),
                                     job.region(input, piece), job.inputs[input].strides());
    }
    if (job.packed != kNone && link.traits().packed_axis != cpu::kNoAxis) {
      const int axis = link.traits().packed_axis;
      const int64_t bytes =
          link.traits().packed_bytes / link.output->shape[axis] * total.size(axis);
      weights += bytes;
      cached_weights += std::min(bytes, cpu::private_cache_bytes() / 4);
    }
  }
  if (chain.moments != kNone) work += chain.statistics().cycles(places.back().total);

  const int threads = chain.tiling.threads;
  traffic += real(through_windows) * cycles_per_byte(windows + scratch + cached_weights, threads);
  // A short last tile costs less than the one in the middle, but its thread still waits.
  const double rounds = real(ceil_div(chain.tiles(), threads));
  const double cold = real(weights) * cycles_per_byte(flow.weight_bytes, 1);
  const double barriers = threads == 1            ? 0
                          : chain.tiling.wave > 0 ? real(ceil_div(chain.tiles(), chain.tiling.wave))
                                                  : 1;
  return {
      cpu::overlapped(rounds * (work + kExposedShare * traffic), cold) + barriers * kBarrierCycles,
      windows + scratch};
}

}  // namespace pippin::plan
