#pragma once

#include "ops/build.h"

// Random float32 tensors. A negative seed gives new numbers in each prediction, any other always
// the same.
namespace pippin::ops {

ValueId random_uniform(Builder& b, const Shape& shape, int64_t seed, double low = 0,
                       double high = 1);
ValueId random_normal(Builder& b, const Shape& shape, int64_t seed, double mean, double deviation);
ValueId random_bernoulli(Builder& b, const Shape& shape, int64_t seed, double probability);
/// Draws `count` classes for each row of `weights` (..., classes), which need not sum to 1.
ValueId random_categorical(Builder& b, ValueId weights, int64_t count, int64_t seed);

}  // namespace pippin::ops
