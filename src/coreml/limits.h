#pragma once

#include <cstdint>
#include <span>

#include "coreml/bytes.h"
#include "pippin/shape.h"

// What a model file may ask for; docs/limits.md lists these. Each is far above any real model.
namespace pippin::coreml {

/// Of pipelines, linked models, branches and loops within one another.
inline constexpr int kMaxNesting = 32;
inline constexpr int64_t kMaxLayers = 1'000'000;
/// Of the loops that can only be unrolled.
inline constexpr int64_t kMaxUnrolledLayers = 100'000;
inline constexpr int64_t kMaxStages = 10'000;
/// Inputs, or outputs, of one model.
inline constexpr int64_t kMaxFeatures = 100'000;
inline constexpr int64_t kMaxTreeNodes = 50'000'000;
/// Scores of a tree ensemble.
inline constexpr int64_t kMaxClasses = 100'000;
/// Of a recommender that doesn't list their ids.
inline constexpr int64_t kMaxUnlistedItems = 2'000'000;
inline constexpr int64_t kMaxPictureSide = 65'536;
/// Of one axis, and of any count, stride or padding: the product of two can't overflow.
inline constexpr int64_t kMaxSize = (int64_t{1} << 31) - 1;

/// Returns `value`, or throws `ModelError` unless it is from `least` to `kMaxSize`.
int64_t checked_size(int64_t value, std::string_view what, int64_t least = 0);

/// Throws `ModelError` unless the sizes make a shape within the limits.
Shape checked_shape(std::span<const int64_t> sizes);

/// Holds the parts of a file to a limit before memory is spent on them. The pages that it has
/// passed leave the memory, so that refusing a large file costs no more than a small one.
class PartCounter {
 public:
  PartCounter(const Bytes& file, int64_t limit, std::string_view what, int64_t count = 0)
      : file_(file), limit_(limit), what_(what), count_(count) {}

  /// Counts the part that begins at `place`. Throws `ModelError` past the limit.
  void add(const char* place);

 private:
  const Bytes& file_;
  int64_t limit_;
  std::string_view what_;
  int64_t count_;
  const char* passed_ = nullptr;
};

}  // namespace pippin::coreml
