#include "base/arena.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "base/arithmetic.h"

namespace pippin {
namespace {

// With more blocks in use at once, the next get room of their own, which keeps planning linear.
constexpr size_t kMaxNeighbours = 400;
constexpr int kRetries = 4;

std::vector<int> sorted_by(std::span<const Lifetime> blocks, auto key) {
  std::vector<int> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int i) { return key(blocks[i]); });
  return order;
}

// The offsets, both excluded, between which `block` would run into `other`.
std::pair<int64_t, int64_t> barred_by(std::span<const Lifetime> blocks, int block, int other) {
  const Lifetime& own = blocks[block];
  const Lifetime& placed = blocks[other];
  int64_t below = own.bytes;
  int64_t above = placed.bytes;
  if (own.overwrites == other) {
    below = std::min(below, own.before);
    above = std::min(above, own.after);
  } else if (placed.overwrites == block) {
    below = std::min(below, placed.after);
    above = std::min(above, placed.before);
  }
  return {placed.offset - below, placed.offset + above};
}

// Puts each block as low as it fits. Returns the bytes that they take.
int64_t place(std::span<Lifetime> blocks, const std::vector<std::vector<int>>& neighbours,
              const std::vector<int>& order) {
  for (const int i : order) blocks[i].offset = -1;
  int64_t size = 0;
  std::vector<std::pair<int64_t, int64_t>> barred;
  for (const int i : order) {
    barred.clear();
    for (const int other : neighbours[i]) {
      if (blocks[other].offset >= 0) barred.push_back(barred_by(blocks, i, other));
    }
    std::ranges::sort(barred);
    int64_t offset = 0;
    for (const auto& [low, high] : barred) {
      if (offset > low) offset = std::max(offset, high);
    }
    blocks[i].offset = offset;
    size = std::max(size, offset + blocks[i].bytes);
  }
  return size;
}

}  // namespace

int64_t pack_arena(std::span<Lifetime> blocks, int64_t alignment) {
  std::vector<std::vector<int>> neighbours(blocks.size());
  std::vector<int> crowded;
  std::vector<int> in_use;
  for (const int i : sorted_by(blocks, [](const Lifetime& block) { return block.first; })) {
    blocks[i].bytes = round_up(blocks[i].bytes, alignment);
    blocks[i].offset = -1;
    std::erase_if(in_use, [&](int other) { return blocks[other].last < blocks[i].first; });
    if (in_use.size() >= kMaxNeighbours) {
      crowded.push_back(i);
      blocks[i].offset = 0;
      continue;
    }
    neighbours[i] = in_use;
    for (const int other : in_use) neighbours[other].push_back(i);
    in_use.push_back(i);
  }

  // The largest come first. Blocks that overlap can still leave another high up, which is then
  // tried before the rest.
  std::vector<int> order = sorted_by(blocks, [](const Lifetime& block) { return -block.bytes; });
  std::erase_if(order, [&](int i) { return blocks[i].offset >= 0; });
  const auto end_of = [&](int i) { return blocks[i].offset + blocks[i].bytes; };
  int64_t size = place(blocks, neighbours, order);
  if (std::ranges::any_of(order, [&](int i) { return blocks[i].overwrites >= 0; })) {
    std::vector<int> best = order;
    for (int attempt = 0; attempt < kRetries; ++attempt) {
      const auto highest = std::ranges::max_element(order, {}, end_of);
      std::rotate(order.begin(), highest, highest + 1);
      if (const int64_t needed = place(blocks, neighbours, order); needed < size) {
        size = needed;
        best = order;
      }
    }
    place(blocks, neighbours, best);
  }
  for (const int i : crowded) {
    blocks[i].offset = size;
    size += blocks[i].bytes;
  }
  return size;
}

}  // namespace pippin
