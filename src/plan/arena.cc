#include "plan/arena.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/buffer.h"

namespace pippin::plan {
namespace {

// With more leases in use at once, the next get room of their own, which keeps planning linear.
constexpr size_t kMaxNeighbours = 400;

std::vector<int> sorted_by(std::span<const Lease> leases, auto key) {
  std::vector<int> order(leases.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return key(leases[i]); });
  return order;
}

// The offsets, both excluded, between which `lease` would run into `other`.
std::pair<int64_t, int64_t> barred_by(std::span<const Lease> leases, int lease, int other) {
  const Lease& own = leases[lease];
  const Lease& placed = leases[other];
  int64_t below = own.bytes;
  int64_t above = placed.bytes;
  if (own.overwrites == other) {
    below = std::min(below, own.before);
    above = std::min(above, own.after);
  } else if (placed.overwrites == lease) {
    below = std::min(below, placed.after);
    above = std::min(above, placed.before);
  }
  return {placed.offset - below, placed.offset + above};
}

}  // namespace

int64_t place_leases(std::span<Lease> leases) {
  std::vector<std::vector<int>> neighbours(leases.size());
  std::vector<int> crowded;
  std::vector<int> in_use;
  for (const int i : sorted_by(leases, [](const Lease& lease) { return lease.first; })) {
    leases[i].bytes = round_up(leases[i].bytes, kCacheLine);
    leases[i].offset = -1;
    std::erase_if(in_use, [&](int other) { return leases[other].last < leases[i].first; });
    if (in_use.size() >= kMaxNeighbours) {
      crowded.push_back(i);
      leases[i].offset = 0;
      continue;
    }
    neighbours[i] = in_use;
    for (const int other : in_use) neighbours[other].push_back(i);
    in_use.push_back(i);
  }

  // The largest first, each as low as it fits.
  int64_t size = 0;
  std::vector<std::pair<int64_t, int64_t>> barred;
  for (const int i : sorted_by(leases, [](const Lease& lease) { return -lease.bytes; })) {
    if (leases[i].offset >= 0) continue;
    barred.clear();
    for (const int other : neighbours[i]) {
      if (leases[other].offset >= 0) barred.push_back(barred_by(leases, i, other));
    }
    std::ranges::sort(barred);
    int64_t offset = 0;
    for (const auto& [low, high] : barred) {
      if (offset > low) offset = std::max(offset, high);
    }
    leases[i].offset = offset;
    size = std::max(size, offset + leases[i].bytes);
  }
  for (const int i : crowded) {
    leases[i].offset = size;
    size += leases[i].bytes;
  }
  return size;
}

}  // namespace pippin::plan
