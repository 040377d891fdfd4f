#include "base/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <new>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace pippin {
namespace {

constexpr int64_t kHugePage = int64_t{2} << 20;
constexpr std::align_val_t kAlignment{kCacheLine};

// AddressSanitizer guards the ends of heap blocks only. GCC and Clang announce it differently.
#if defined(__SANITIZE_ADDRESS__)
constexpr bool kGuarded = true;
#elif defined(__clang__)
constexpr bool kGuarded = __has_feature(address_sanitizer);
#else
constexpr bool kGuarded = false;
#endif

std::atomic<int64_t> live{0};
std::atomic<int64_t> peak{0};

bool is_mapped(int64_t bytes) { return !kGuarded && bytes >= kHugePage / 2; }

// Starts on a huge-page boundary, or the kernel could not use huge pages for the first part.
std::byte* map_aligned(int64_t bytes) {
  const int64_t length = round_up(bytes, sysconf(_SC_PAGESIZE));
  void* mapping =
      mmap(nullptr, length + kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  const auto address = reinterpret_cast<intptr_t>(mapping);
  const int64_t skipped = round_up(address, kHugePage) - address;
  std::byte* start = static_cast<std::byte*>(mapping) + skipped;
  if (skipped > 0) munmap(mapping, skipped);
  munmap(start + length, kHugePage - skipped);
  madvise(start, length, MADV_HUGEPAGE);
  return start;
}

}  // namespace

Buffer::Buffer(int64_t bytes) : size_(bytes) {
  data_ = is_mapped(bytes) ? map_aligned(bytes)
                           : static_cast<std::byte*>(operator new(bytes, kAlignment, std::nothrow));
  require<MemoryError>(data_ != nullptr, "the system refused to allocate {} bytes", bytes);
  const int64_t now = live += bytes;
  for (int64_t seen = peak; seen < now && !peak.compare_exchange_weak(seen, now);) {
  }
}

Buffer::~Buffer() {
  if (data_ == nullptr) return;
  live -= size_;
  if (is_mapped(size_)) {
    munmap(data_, size_);
  } else {
    operator delete(data_, kAlignment);
  }
}

int64_t Buffer::live_bytes() { return live; }
int64_t Buffer::take_peak_bytes() { return peak.exchange(live); }

}  // namespace pippin
