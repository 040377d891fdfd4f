#pragma once

#include <gtest/gtest.h>

#include <random>

#include "graph/tensor.h"

namespace pippin::test {

/// Floats in [-scale, scale], or integers in [-9, 9].
graph::Tensor random_tensor(const graph::Type& type, std::mt19937& random, float scale = 1);

/// Whether each element is within `tolerance` times the largest expected one. NaN and infinities
/// must match exactly.
testing::AssertionResult is_close(const graph::Tensor& actual, const graph::Tensor& expected,
                                  double tolerance);

}  // namespace pippin::test
