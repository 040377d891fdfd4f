#include "runtime/heap.h"

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

std::atomic<int64_t> count{0};
std::atomic<int64_t> live{0};
std::atomic<int64_t> doomed{-1};

void* allocate(size_t bytes, std::align_val_t alignment = std::align_val_t{alignof(max_align_t)}) {
  void* memory = nullptr;
  const size_t boundary = std::max(static_cast<size_t>(alignment), sizeof(void*));
  if (count++ == doomed || posix_memalign(&memory, boundary, bytes) != 0) return nullptr;
  ++live;
  return memory;
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

void release(void* memory) {
  if (memory != nullptr) --live;
  std::free(memory);
}

}  // namespace

// The sanitizers define every form, so none can be left to call another.
using std::align_val_t;
using std::nothrow_t;
void* operator new(size_t bytes) { return or_throw(allocate(bytes)); }
void* operator new(size_t bytes, align_val_t to) { return or_throw(allocate(bytes, to)); }
void* operator new(size_t bytes, const nothrow_t&) noexcept { return allocate(bytes); }
void* operator new(size_t bytes, align_val_t to, const nothrow_t&) noexcept {
  return allocate(bytes, to);
}
void* operator new[](size_t bytes) { return or_throw(allocate(bytes)); }
void operator delete(void* memory) noexcept { release(memory); }
void operator delete(void* memory, size_t) noexcept { release(memory); }
void operator delete(void* memory, align_val_t) noexcept { release(memory); }
void operator delete(void* memory, size_t, align_val_t) noexcept { release(memory); }
void operator delete[](void* memory) noexcept { release(memory); }
void operator delete[](void* memory, size_t) noexcept { release(memory); }

namespace pippin::test {

int64_t allocation_count() { return count; }
int64_t live_allocations() { return live; }
void fail_allocation(int64_t skipped) { doomed = skipped < 0 ? -1 : count + skipped; }

}  // namespace pippin::test
