#pragma once

#include <functional>
#include <mutex>

namespace pippin::runtime {

/// A mutex that `fork` waits for, so that the child finds it free and what it guards whole. Hold it
/// briefly, and never two at once.
class ForkSafeMutex : public std::mutex {
 public:
  /// `in_child` runs in a new child, with the lock held, to forget the threads that are gone.
  explicit ForkSafeMutex(std::function<void()> in_child = {});
  ForkSafeMutex(const ForkSafeMutex&) = delete;
  ForkSafeMutex& operator=(const ForkSafeMutex&) = delete;
  ~ForkSafeMutex();

 private:
  struct Registry;
  static Registry& registry();

  std::function<void()> in_child_;
};

}  // namespace pippin::runtime
