#pragma once

#include <cstdint>

#include "ops/reduce.h"

// The routines of rows.h for rows too short to fill vectors. Each lane takes one row, so they lie
// as the columns of a block (length, kBlockColumns), which the results overwrite.
namespace pippin::cpu::simd {

inline constexpr int64_t kBlockColumns = 64;

void softmax_columns(float* block, int64_t length);
void normalize_columns(float* block, int64_t length, float epsilon);
/// The results are the block's first row; positions are int32.
void reduce_columns(float* block, int64_t length, ops::Reduce::Kind kind);

}  // namespace pippin::cpu::simd
