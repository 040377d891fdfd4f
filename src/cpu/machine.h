#pragma once

#include <cstdint>

namespace pippin::cpu {

inline constexpr int64_t kFloatBytes = sizeof(float);

// Costs are estimated in cycles of a typical core. They only have to rank the choices rightly.
inline constexpr double kCyclesPerSecond = 3.2e9;
/// What one core moves to or from the shared cache, and main memory.
inline constexpr double kSharedCacheBytesPerCycle = 14;
inline constexpr double kMemoryBytesPerCycle = 4;

/// The largest cache that a core has to itself, and the one that it shares.
int64_t private_cache_bytes();
int64_t shared_cache_bytes();

/// The time of arithmetic and of the memory traffic that prefetching mostly hides behind it.
inline double overlapped(double work, double traffic) {
  return work > traffic ? work + 0.25 * traffic : traffic + 0.25 * work;
}

}  // namespace pippin::cpu
