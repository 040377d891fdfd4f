#pragma once

#include <cstdint>

#include "ops/reduce.h"

// Routines that need a whole row before they can give a result.
namespace pippin::cpu::simd {

struct Rows {
  int64_t count = 0;
  int64_t length = 0;
  const void* input = nullptr;
  int64_t input_stride = 0;
  void* output = nullptr;
  int64_t output_stride = 0;
};

void softmax(const Rows& rows);
void normalize(const Rows& rows, float epsilon);
/// Each row gives one element.
void reduce(const Rows& rows, ops::Reduce::Kind kind, bool integers);

/// The running statistics of some channels.
struct Tally {
  double count = 0;
  double* means = nullptr;
  double* squares = nullptr;  ///< The sums of squared distances from the mean.
};

/// Takes in pixels whose channels are innermost.
void add_pixels(const float* pixels, int64_t count, int64_t stride, int64_t channels, Tally& tally);

void add_tally(const Tally& part, int64_t channels, Tally& tally);

}  // namespace pippin::cpu::simd
