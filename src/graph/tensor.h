#pragma once

#include <memory>
#include <span>

#include "graph/type.h"
#include "pippin/array_view.h"

namespace pippin::graph {

/// Dense row-major elements on the host, held as `held_as` says. Copies share the elements.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates; the elements are not set.
  explicit Tensor(const Type& type);
  /// Uses elements that `owner` keeps alive.
  Tensor(const Type& type, void* data, std::shared_ptr<const void> owner)
      : type_(type), data_(data), owner_(std::move(owner)) {}

  const Type& type() const { return type_; }
  const Shape& shape() const { return type_.shape; }
  int64_t size() const { return type_.shape.elements(); }
  bool holds_integers() const { return is_integer(type_.dtype); }

  std::span<float> floats() const { return {static_cast<float*>(data_), count()}; }
  std::span<int32_t> integers() const { return {static_cast<int32_t*>(data_), count()}; }
  ArrayView view() const { return {data_, held_as(type_.dtype), shape(), dense_strides(shape())}; }

  /// By flat index. A double holds every float and every int32 exactly.
  double get(int64_t index) const {
    if (holds_integers()) return static_cast<const int32_t*>(data_)[index];
    return static_cast<const float*>(data_)[index];
  }
  /// Integers are cut toward zero and saturate; NaN becomes 0.
  void set(int64_t index, double value) const;

  /// The same elements under a shape of the same size.
  Tensor reshaped(const Shape& shape) const { return {{type_.dtype, shape}, data_, owner_}; }

 private:
  size_t count() const { return static_cast<size_t>(size()); }

  Type type_;
  void* data_ = nullptr;
  std::shared_ptr<const void> owner_;
};

}  // namespace pippin::graph
