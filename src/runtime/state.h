#pragma once

#include <atomic>
#include <mutex>

#include "pippin/description.h"
#include "pippin/state.h"

namespace pippin::runtime {

struct StateBuffers {
  explicit StateBuffers(std::vector<FeatureDescription> states);

  /// Lockable. A second user is refused rather than made to wait: the order of their updates would
  /// be chance.
  void lock();
  void unlock() { busy.store(false, std::memory_order_release); }

  std::vector<FeatureDescription> descriptions;
  std::vector<Array> arrays;  ///< Held as the CPU kernels read them, so that they need no copy.
  std::atomic<bool> busy{false};
};

}  // namespace pippin::runtime
