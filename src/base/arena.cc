#include "base/arena.h"

#include <algorithm>
#include <vector>

#include "base/arithmetic.h"

namespace pippin {

// The largest go first, each into the lowest gap that takes it.
int64_t pack_arena(std::span<Lifetime> blocks, int64_t alignment) {
  std::vector<Lifetime*> order;
  order.reserve(blocks.size());
  for (Lifetime& block : blocks) order.push_back(&block);
  std::ranges::stable_sort(order, std::greater(), &Lifetime::bytes);

  std::vector<Lifetime> placed;  // By offset.
  int64_t size = 0;
  for (Lifetime* block : order) {
    block->offset = 0;
    for (const Lifetime& other : placed) {
      if (other.offset >= block->offset + block->bytes) break;
      if (other.last < block->first || other.first > block->last) continue;
      block->offset = std::max(block->offset, round_up(other.offset + other.bytes, alignment));
    }
    placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Lifetime::offset), *block);
    size = std::max(size, block->offset + block->bytes);
  }
  return size;
}

}  // namespace pippin
