#pragma once

#include <memory>

#include "pippin/description.h"
#include "pippin/feature.h"

namespace pippin::runtime {

/// Where a stage puts one result.
struct Target {
  const FeatureDescription* description = nullptr;
  Feature* feature = nullptr;
  bool is_callers = false;  ///< The caller gave what it holds.
};

/// Gives results their memory. A large buffer that the caller has dropped is used again, since
/// faulting in fresh pages can take as long as the prediction.
class OutputPool {
 public:
  /// Keeps at most `capacity` dropped buffers.
  explicit OutputPool(size_t capacity);

  /// Makes `target` an array, picture or number that suits `shape`, and returns its memory. For a
  /// picture, both the shape and the view are (1, channels, height, width).
  ArrayView prepare(const Target& target, const Shape& shape) const;

 private:
  struct Shelf;
  struct GiveBack;

  Array allocate(DType dtype, const Shape& shape) const;

  std::shared_ptr<Shelf> shelf_;
};

}  // namespace pippin::runtime
