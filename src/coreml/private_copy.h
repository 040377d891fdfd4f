#pragma once

#include <string_view>

#include "coreml/descriptor.h"

namespace pippin::coreml {

/// A mapping that nobody else can write to, and that keeps its content when evicted. A large one is
/// on disk if there is room. Failures throw `MemoryError`.
class PrivateCopy {
 public:
  static constexpr size_t kLargestInMemory = size_t{32} << 20;

  explicit PrivateCopy(size_t size);
  PrivateCopy(const PrivateCopy&) = delete;
  PrivateCopy& operator=(const PrivateCopy&) = delete;
  ~PrivateCopy();

  void append(std::string_view part);

  /// Hands the mapping over.
  std::string_view release() { return {static_cast<char*>(std::exchange(data_, nullptr)), size_}; }
  /// Puts the mapping in the place of another of its size.
  void replace(const char* place);

  int64_t memory() const { return on_disk() ? 0 : static_cast<int64_t>(size_); }

 private:
  bool on_disk() const { return file_.get() >= 0; }
  void check(bool done) const;

  size_t size_;
  Descriptor file_;
  void* data_;
  size_t filled_ = 0;
};

}  // namespace pippin::coreml
