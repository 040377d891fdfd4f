#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

namespace pippin::graph {

/// Weights in the form that a kernel wants them, not made yet.
struct Packing {
  uint64_t key = 0;  ///< From the keys of its constants and all else that decides its bytes.
  int64_t bytes = 0;
  std::function<void(std::byte*)> fill;
};

/// The packed weights of one model. Each lives as long as some plan uses it.
class WeightStore {
 public:
  using Packed = std::shared_ptr<const std::byte>;

  /// One result per packing. Those not held already are made side by side in one block.
  std::vector<Packed> obtain(std::span<const Packing> packings, int threads);

  /// For weights that lie elsewhere, such as on a GPU, under a key that tells the place apart. The
  /// pointer is whatever the keeper needs; null if none is held.
  Packed find(const Packing& packing);
  /// Returns the pointer to hold instead of `packed`.
  [[nodiscard]] Packed keep(const Packing& packing, Packed packed);

  /// The bytes of the packings that some plan still uses.
  int64_t held_bytes() const { return *bytes_; }

 private:
  Packed counted(Packed packed, int64_t bytes) const;
  void forget_expired();

  std::mutex mutex_;
  std::map<std::pair<uint64_t, int64_t>, std::weak_ptr<const std::byte>> held_;
  size_t last_live_ = 0;
  /// Shared with the weights, which may outlive the store.
  std::shared_ptr<std::atomic<int64_t>> bytes_ = std::make_shared<std::atomic<int64_t>>();
};

}  // namespace pippin::graph
