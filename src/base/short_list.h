#pragma once

#include <memory>
#include <span>

namespace pippin {

/// Up to `Capacity` items on the stack. Unlike an array, it spends no time on the unused ones.
template <class T, size_t Capacity>
class ShortList {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  ShortList() {}  // NOLINT(modernize-use-equals-default): the default would be deleted.

  T& push_back(const T& item) { return *std::construct_at(&items_[size_++], item); }
  T& operator[](size_t index) { return items_[index]; }
  std::span<const T> items() const { return {items_, size_}; }

 private:
  union {
    T items_[Capacity];
  };
  size_t size_ = 0;
};

}  // namespace pippin
