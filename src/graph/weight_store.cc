#include "graph/weight_store.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/buffer.h"
#include "base/threads.h"

namespace pippin::graph {

std::vector<WeightStore::Packed> WeightStore::obtain(std::span<const Packing> packings,
                                                     int threads) {
  const std::lock_guard lock(mutex_);
  forget_expired();

  std::vector<Packed> result(packings.size());
  std::map<std::pair<uint64_t, int64_t>, int64_t> offsets;
  std::vector<const Packing*> missing;
  for (size_t i = 0; i < packings.size(); ++i) {
    const std::pair id{packings[i].key, packings[i].bytes};
    if (const auto found = held_.find(id); found != held_.end()) result[i] = found->second.lock();
    if (!result[i] && offsets.emplace(id, 0).second) missing.push_back(&packings[i]);
  }

  // What packing needs meanwhile should be free again before the block is full. So the largest come
  // early, and before them the small ones, whose part of the file stays mapped until a neighbour's
  // is released.
  constexpr int64_t kSmallBytes = 64 << 10;
  std::ranges::stable_sort(missing, {}, [](const Packing* packing) {
    return packing->bytes < kSmallBytes ? INT64_MIN : -packing->bytes;
  });
  int64_t total = 0;
  for (const Packing* packing : missing) {
    offsets[{packing->key, packing->bytes}] = total;
    total += round_up(packing->bytes, kCacheLine);
  }

  // One block gets huge pages, which many small ones would not.
  const auto block = std::make_shared<Buffer>(total);
  std::atomic<size_t> taken = 0;
  parallel_for(std::ssize(missing), threads, [&](int64_t, int) {
    const Packing& packing = *missing[taken++];
    packing.fill(block->data() + offsets.at({packing.key, packing.bytes}));
  });
  int64_t bytes = 0;
  for (const Packing* packing : missing) bytes += packing->bytes;
  const Packed whole = counted(Packed(block, block->data()), bytes);
  for (size_t i = 0; i < packings.size(); ++i) {
    if (result[i]) continue;
    const std::pair id{packings[i].key, packings[i].bytes};
    result[i] = Packed(whole, whole.get() + offsets.at(id));
    held_[id] = result[i];
  }
  return result;
}

WeightStore::Packed WeightStore::find(const Packing& packing) {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find({packing.key, packing.bytes});
  return found != held_.end() ? found->second.lock() : nullptr;
}

WeightStore::Packed WeightStore::keep(const Packing& packing, Packed packed) {
  const std::lock_guard lock(mutex_);
  forget_expired();
  packed = counted(std::move(packed), packing.bytes);
  held_[{packing.key, packing.bytes}] = packed;
  return packed;
}

WeightStore::Packed WeightStore::counted(Packed packed, int64_t bytes) const {
  const std::byte* data = packed.get();
  *bytes_ += bytes;
  // A deleter lives as long as weak pointers do, so it lets go of the weights itself.
  return {data, [packed = std::move(packed), total = bytes_, bytes](const std::byte*) mutable {
            packed.reset();
            *total -= bytes;
          }};
}

// Only once the entries have doubled, since a pipeline comes here for each of its stages.
void WeightStore::forget_expired() {
  if (held_.size() <= 2 * last_live_) return;
  std::erase_if(held_, [](const auto& entry) { return entry.second.expired(); });
  last_live_ = held_.size();
}

}  // namespace pippin::graph
