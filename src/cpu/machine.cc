#include "cpu/machine.h"

#include <unistd.h>

#include <algorithm>

namespace pippin::cpu {

// Virtual machines report no size at all, or that of the whole host's caches.

int64_t private_cache_bytes() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 512 << 10, 2 << 20);
  return bytes;
}

int64_t shared_cache_bytes() {
  static const int64_t bytes =
      std::clamp<int64_t>(sysconf(_SC_LEVEL3_CACHE_SIZE), 4 << 20, 32 << 20);
  return bytes;
}

}  // namespace pippin::cpu
