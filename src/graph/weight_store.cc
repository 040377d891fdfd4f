#include "graph/weight_store.h"

#include <algorithm>
#include <atomic>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/threads.h"

namespace pippin::graph {

std::vector<WeightStore::Packed> WeightStore::obtain(std::span<const Packing> packings,
                                                     int threads) {
  const std::lock_guard lock(mutex_);
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });

  std::vector<Packed> result(packings.size());
  std::map<std::pair<uint64_t, int64_t>, int64_t> offsets;
  std::vector<std::pair<const Packing*, int64_t>> missing;
  int64_t total = 0;
  for (size_t i = 0; i < packings.size(); ++i) {
    const std::pair id{packings[i].key, packings[i].bytes};
    if (const auto found = held_.find(id); found != held_.end()) result[i] = found->second.lock();
    if (!result[i] && offsets.emplace(id, total).second) {
      missing.emplace_back(&packings[i], total);
      total += round_up(packings[i].bytes, kCacheLine);
    }
  }

  // One block gets huge pages, which many small ones would not.
  const auto block = std::make_shared<Buffer>(total);
  // The largest come first, so that what they need meanwhile is free again before the block is
  // full.
  std::ranges::stable_sort(missing, {}, [](const auto& entry) { return -entry.first->bytes; });
  std::atomic<size_t> taken = 0;
  parallel_for(std::ssize(missing), threads, [&](int64_t, int) {
    const auto [packing, offset] = missing[taken++];
    packing->fill(block->data() + offset);
  });
  for (size_t i = 0; i < packings.size(); ++i) {
    if (result[i]) continue;
    const std::pair id{packings[i].key, packings[i].bytes};
    result[i] = Packed(block, block->data() + offsets.at(id));
    held_[id] = result[i];
  }
  return result;
}

WeightStore::Packed WeightStore::find(const Packing& packing) {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find({packing.key, packing.bytes});
  return found != held_.end() ? found->second.lock() : nullptr;
}

void WeightStore::keep(const Packing& packing, const Packed& packed) {
  const std::lock_guard lock(mutex_);
  held_[{packing.key, packing.bytes}] = packed;
}

int64_t WeightStore::held_bytes() {
  const std::lock_guard lock(mutex_);
  int64_t bytes = 0;
  for (const auto& [id, packed] : held_) bytes += packed.expired() ? 0 : id.second;
  return bytes;
}

}  // namespace pippin::graph
