#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

namespace pippin {

inline constexpr int64_t kCacheLine = 64;

/// Owns memory that starts on a cache line and whose content is not set. Large buffers are mappings
/// of their own, on huge pages, and go back to the system when dropped.
class Buffer {
 public:
  Buffer() = default;
  /// Throws `MemoryError` when the system refuses.
  explicit Buffer(int64_t bytes);
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer&& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  std::byte* data() const { return data_; }
  int64_t size() const { return size_; }

  /// Bytes in all the buffers of this process, now and at most since the peak was last taken.
  static int64_t live_bytes();
  static int64_t take_peak_bytes();

 private:
  std::byte* data_ = nullptr;
  int64_t size_ = 0;
};

}  // namespace pippin
