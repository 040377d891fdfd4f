#pragma once

#include <atomic>
#include <mutex>

#include "pippin/description.h"
#include "pippin/state.h"
#include "plan/state_tensor.h"

namespace pippin::runtime {

struct StateBuffers {
  explicit StateBuffers(std::vector<FeatureDescription> states);

  /// Lockable. A second user is refused rather than made to wait: the order of their updates would
  /// be chance.
  void lock();
  void unlock() { busy.store(false, std::memory_order_release); }

  std::vector<FeatureDescription> descriptions;
  std::vector<plan::StateTensor> tensors;  ///< On the host, held as the CPU kernels read them.
  std::atomic<bool> busy{false};
};

}  // namespace pippin::runtime
